"""The `oktivo` command: Django's management commands, with our settings."""

import io
import os
import sys

from django.core.management import execute_from_command_line, load_command_class

from oktivo.config import garbage

# These only talk to a server. Loading our settings would make a data directory wherever they run.
_CLIENT_COMMANDS = ("export", "apply")


def main() -> None:
    garbage.collect_rarely()
    if (name := "".join(sys.argv[1:2])) in _CLIENT_COMMANDS:
        os.environ.pop("DJANGO_SETTINGS_MODULE", None)
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A file that it is sent to must be UTF-8, whatever the locale.
            sys.stdout.reconfigure(encoding="utf-8")
        load_command_class("oktivo.ops", name).run_from_argv(["oktivo", *sys.argv[1:]])
        return
    # Not setdefault: a variable left over from another project must not redirect us.
    os.environ["DJANGO_SETTINGS_MODULE"] = "oktivo.settings"
    execute_from_command_line(["oktivo", *sys.argv[1:]])
