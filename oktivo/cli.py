"""The `oktivo` command: Django's management commands, with our settings."""

import os
import sys

from django.core.management import execute_from_command_line


def main() -> None:
    # Not setdefault: a variable left over from another project must not redirect us.
    os.environ["DJANGO_SETTINGS_MODULE"] = "oktivo.settings"
    execute_from_command_line(["oktivo", *sys.argv[1:]])
