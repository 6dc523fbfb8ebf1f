from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import transaction

from oktivo.accounts.access import Scope
from oktivo.accounts.actions import create_key, create_organization
from oktivo.accounts.authentication import actor_for
from oktivo.core.errors import Refusal
from oktivo.core.jsonvalue import json_text
from oktivo.ops.startup import prepare_database


class Command(BaseCommand):
    help = "Migrates the database, then adds an organization with an admin and an API key."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--org", required=True, help="the organization's name")
        parser.add_argument("--email", required=True, help="its first admin's address")
        parser.add_argument("--superadmin", action="store_true", help="who also manages all plans")
        parser.add_argument("--json", action="store_true", help="print only JSON")

    def handle(self, *args: Any, org: str, email: str, superadmin: bool, **options: Any) -> None:
        prepare_database()
        try:
            with transaction.atomic():
                made = create_organization(name=org, email=email, superadmin=superadmin)
                _, key = create_key(actor_for(made.admin), name="First key", scopes=Scope)
        except Refusal as refusal:
            raise CommandError(refusal.message) from None
        shown = {
            "email": made.admin.email,
            "password": made.password,
            "orgUID": made.organization.id,
            "customerUID": made.customer.id,
            "apiKey": key,
        }
        if options["json"]:
            self.stdout.write(json_text(shown))
            return
        self.stdout.write(
            f"Added {made.organization.name}. The password and key are shown once.\n\n"
        )
        for name, value in shown.items():
            self.stdout.write(f"  {name:<12} {value}")
