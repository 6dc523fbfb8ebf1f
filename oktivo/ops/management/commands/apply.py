import os
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from oktivo.client import Oktivo, OktivoError
from oktivo.core.config_document import ConfigFile, read_config
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import JsonObject


class Command(BaseCommand):
    help = "Applies a YAML configuration to OKTIVO_URL, all or nothing. Needs OKTIVO_API_KEY."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="as `oktivo export` prints it, or - for standard input")
        parser.add_argument("--dry-run", action="store_true", help="only show what would change")
        parser.add_argument(
            "--prune", action="store_true", help="delete the tools and links that the file lacks"
        )

    def handle(self, *args: Any, file: str, dry_run: bool, prune: bool, **options: Any) -> None:
        read = ConfigFile({}, {})
        try:
            read = read_config(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes())
            read.fill_secrets(os.environ)
            with Oktivo() as oktivo:
                result = oktivo.apply_config(read.config, dry_run=dry_run, prune=prune)
        except OSError as error:
            raise CommandError(f"{file}: {error.strerror}") from None
        except (Invalid, OktivoError) as error:
            problems = read.explain(error.message, error.errors)
            raise CommandError("\n".join(f"{file}: {problem}" for problem in problems)) from None
        for change in result["changes"]:
            self._show(change, with_diff=dry_run)
        for warning in result["warnings"]:
            self.stderr.write(f"Warning: {warning}", self.style.WARNING)
        count = len(result["changes"])
        total = f"{count} change{'' if count == 1 else 's'}"
        done = f"{total} to apply. Nothing was changed." if dry_run else f"{total} applied."
        self.stdout.write(done if count else "No changes.")

    def _show(self, change: JsonObject, *, with_diff: bool) -> None:
        owners = " / ".join(filter(None, [change["customer"], change["agent"]]))
        title = f"{change['action']} {change['kind']} {change['name']}"
        self.stdout.write(f"{title} ({owners})" if owners else title)
        styles = {"+": self.style.SUCCESS, "-": self.style.ERROR}
        for line in change["diff"] if with_diff else ():
            self.stdout.write(f"  {line[0]} {line[1:]}", styles.get(line[0]))
