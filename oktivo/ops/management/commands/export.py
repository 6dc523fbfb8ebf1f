from typing import Any

from django.core.management import BaseCommand, CommandError

from oktivo.client import Oktivo, OktivoError
from oktivo.core.config_document import write_config


class Command(BaseCommand):
    help = "Prints the configuration at OKTIVO_URL as YAML, without secrets. Needs OKTIVO_API_KEY."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            with Oktivo() as oktivo:
                self.stdout.write(write_config(oktivo.export_config()))
        except OktivoError as error:
            raise CommandError(error.message) from None
