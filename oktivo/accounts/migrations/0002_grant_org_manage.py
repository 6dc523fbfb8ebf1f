from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

EARLIER = {"tools:read", "tools:write", "agents:read", "agents:write", "logs:read", "invoke"}


def grant_org_manage(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """A key that could do everything still can."""
    keys = apps.get_model("accounts", "ApiKey").unscoped
    for key in keys.filter(customer=None, agent_id=None):
        if set(key.scopes) == EARLIER:
            key.scopes = [*key.scopes, "org:manage"]
            key.save(update_fields=["scopes"])


def withdraw_org_manage(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for key in apps.get_model("accounts", "ApiKey").unscoped.all():
        key.scopes = [scope for scope in key.scopes if scope != "org:manage"]
        key.save(update_fields=["scopes"])


class Migration(migrations.Migration):
    dependencies = [("accounts", "0001_initial")]

    operations = [migrations.RunPython(grant_org_manage, withdraw_org_manage)]
