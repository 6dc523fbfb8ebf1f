from django.apps import AppConfig


class OpsConfig(AppConfig):
    name = "oktivo.ops"
    # Stored databases know its table and its migrations by this label.
    label = "console"
