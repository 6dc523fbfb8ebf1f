from django.apps import AppConfig
from django.core import checks

from oktivo.ops.checks import check_mail_server


class OpsConfig(AppConfig):
    name = "oktivo.ops"
    # Stored databases know its table and its migrations by this label.
    label = "console"

    def ready(self) -> None:
        checks.register(check_mail_server, deploy=True)
