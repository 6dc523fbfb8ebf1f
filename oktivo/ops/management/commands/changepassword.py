from argparse import ArgumentParser
from getpass import getpass
from typing import Any

from django.contrib.auth.forms import SetPasswordForm
from django.core.management import BaseCommand, CommandError

from oktivo.accounts.actions import save_password
from oktivo.ops.users import open_user


class Command(BaseCommand):
    help = "Asks for a user's new password. Their sessions and tokens end at once."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email")

    def handle(self, *args: Any, email: str, **options: Any) -> None:
        user = open_user(email)
        try:
            typed = {
                "new_password1": getpass("New password: "),
                "new_password2": getpass("Again: "),
            }
        except (EOFError, KeyboardInterrupt):
            raise CommandError("No password was entered, so nothing has changed") from None
        form = SetPasswordForm(user, typed)
        if not form.is_valid():
            problems = (str(problem) for field in form.errors.values() for problem in field)
            raise CommandError(" ".join(dict.fromkeys(problems)))
        save_password(form.save(commit=False))
        self.stdout.write(f"Changed the password of {user.email}.")
