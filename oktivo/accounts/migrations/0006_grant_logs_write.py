from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

EARLIER = {
    *("tools:read", "tools:write", "agents:read", "agents:write"),
    *("logs:read", "invoke", "org:manage"),
}


def grant_logs_write(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """A key that could do everything still can."""
    keys = apps.get_model("accounts", "ApiKey").unscoped
    for key in keys.filter(customer=None, agent_id=None):
        if set(key.scopes) == EARLIER:
            keys.filter(id=key.id).update(scopes=[*key.scopes, "logs:write"])


def withdraw_logs_write(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    keys = apps.get_model("accounts", "ApiKey").unscoped
    for key in keys.all():
        keys.filter(id=key.id).update(scopes=[s for s in key.scopes if s != "logs:write"])


class Migration(migrations.Migration):
    dependencies = [("accounts", "0005_customer_deleted_at")]

    operations = [migrations.RunPython(grant_logs_write, withdraw_logs_write)]
