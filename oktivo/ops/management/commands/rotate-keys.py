from argparse import ArgumentParser
from contextlib import nullcontext
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from oktivo.connections import rotation
from oktivo.connections.encryption import generate_key, key_file, keys
from oktivo.core.errors import Conflict
from oktivo.ops.startup import explained_failures, hold_lock, prepare_database


class Command(BaseCommand):
    help = "Encrypts every stored secret again under a new key. Run it again to resume."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        step = parser.add_mutually_exclusive_group()
        step.add_argument(
            "--retire", action="store_true", help="finish, and take the old key out of the key file"
        )
        step.add_argument(
            "--print-key", action="store_true", help="only print a key for OKTIVO_ENCRYPTION_KEYS"
        )

    def handle(self, *args: Any, retire: bool, print_key: bool, **options: Any) -> None:
        if print_key:
            self.stdout.write(generate_key())
            return
        prepare_database()
        is_generated = not settings.ENCRYPTION_KEYS
        with explained_failures(), hold_lock("rotate") if is_generated else nullcontext():
            if retire:
                self._retire()
            elif is_generated:
                self._rotate_key_file()
            else:
                self._rotate_given_keys()

    def _rotate_given_keys(self) -> None:
        self._reencrypt()
        if len(keys()) == 1:
            self.stdout.write(
                "OKTIVO_ENCRYPTION_KEYS holds one key. To rotate, make another with --print-key, "
                "put it first in every process, and run this again."
            )
        else:
            self.stdout.write(
                "Once every process has had this key first for "
                f"{rotation.SETTLING_MINUTES} minutes and a run re-encrypts nothing, take the "
                "others out of OKTIVO_ENCRYPTION_KEYS. Keep them for as long as older backups."
            )

    def _rotate_key_file(self) -> None:
        if rotation.add_generated_key():
            self.stdout.write(f"Added a key to {key_file()}. Back that file up again.")
        self._reencrypt()
        self.stdout.write(
            f"To finish, run `oktivo rotate-keys --retire` {rotation.SETTLING_MINUTES} minutes "
            "after the key was added, or later."
        )

    def _retire(self) -> None:
        if settings.ENCRYPTION_KEYS:
            raise CommandError("The keys come from OKTIVO_ENCRYPTION_KEYS, so retire them there")
        if len(keys()) == 1:
            raise CommandError("There is no old key to retire")
        try:
            rotation.check_settled()
        except Conflict as conflict:
            raise CommandError(conflict.message) from None
        self._reencrypt()
        self.stdout.write(
            f"Moved the old key to {rotation.retire_generated_keys()}. Only older backups need it."
        )

    def _reencrypt(self) -> None:
        total = rotation.Tally()
        for column, tally in rotation.reencrypt_all():
            total += tally
            if counts := ", ".join(f"{count} {what}" for what, count in (+tally).items()):
                self.stdout.write(f"  {column}: {counts}")
        if total["unreadable"]:
            raise CommandError(
                f"No key opens {total['unreadable']} of the stored values. Add the key that they "
                "were saved with, after the others, and run this again"
            )
        self.stdout.write(
            f"Re-encrypted {total['resealed']}; {total['current']} already had the first key."
        )
