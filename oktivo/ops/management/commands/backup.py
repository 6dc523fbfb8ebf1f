from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand
from django.db import connection
from django.utils import timezone

from oktivo.connections.encryption import source_of_keys
from oktivo.ops.backups import back_up, refuse_pooler
from oktivo.ops.startup import explained_failures, outside_pool


class Command(BaseCommand):
    help = "Copies the database to a file, without the keys. The server can keep running."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "path", nargs="?", type=Path, default=Path(), help="a new file, or a folder for one"
        )
        parser.add_argument(
            "--direct", action="store_true", help="the URL names no pooler, though it seems to"
        )

    def handle(self, *args: Any, path: Path, direct: bool, **options: Any) -> None:
        if path.is_dir():
            suffix = "sqlite3" if connection.vendor == "sqlite" else "dump"
            path /= f"oktivo-{timezone.now():%Y%m%d-%H%M%S}.{suffix}"
        with explained_failures():
            if not direct:
                with outside_pool():
                    refuse_pooler()
            back_up(path.absolute())
        self.stdout.write(
            f"Saved {path} ({path.stat().st_size / 1e6:.1f} MB).\n"
            "The keys are not in it, and without them its secrets can't be read. "
            "Keep a copy of these, apart from the backup:\n"
            f"  {source_of_keys()}\n"
            f"  {settings.SECRET_KEY_SOURCE}"
        )
