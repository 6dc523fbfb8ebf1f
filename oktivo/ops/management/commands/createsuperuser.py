from typing import Any

from django.contrib.auth.management.commands import createsuperuser
from django.core.management import CommandError


class Command(createsuperuser.Command):
    help = "Points to `setup --superadmin`, which adds a superadmin with their organization."
    requires_migrations_checks = False
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        raise CommandError(
            "Every user belongs to an organization. Add both with "
            "`oktivo setup --org NAME --email EMAIL --superadmin`"
        )
