from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from oktivo.accounts.access import system_actor
from oktivo.accounts.actions import forget_sso_account
from oktivo.ops.users import open_user
from oktivo.signin.requirements import set_requirements


class Command(BaseCommand):
    help = "Stops requiring single sign-on in a user's organization, for when its provider is lost."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email")

    def handle(self, *args: Any, email: str, **options: Any) -> None:
        user = open_user(email)
        set_requirements(system_actor(user.organization_id, "Command line"), sso=False)
        forget_sso_account(user)
        self.stdout.write(f"Users of {user.organization.name} can sign in with a password.")
