from argparse import ArgumentParser
from dataclasses import replace
from typing import Any

from django.core.management import BaseCommand, CommandError

from oktivo.accounts.access import system_actor
from oktivo.core.errors import Refusal
from oktivo.ops.users import open_user
from oktivo.signin.second_factors import reset_second_factor


class Command(BaseCommand):
    help = "Removes a user's second factor. Their sessions and tokens end at once."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email")

    def handle(self, *args: Any, email: str, **options: Any) -> None:
        user = open_user(email)
        operator = replace(system_actor(user.organization_id, "Command line"), is_superadmin=True)
        try:
            reset_second_factor(operator, user_id=user.id)
        except Refusal as refusal:
            raise CommandError(refusal.message) from None
        self.stdout.write(f"Removed the second factor of {user.email}.")
