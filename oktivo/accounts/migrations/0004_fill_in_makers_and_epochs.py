from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def fill_in(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """The audit trail knows who made each key. A switched-off user's sessions stay ended."""
    users, keys, entries = (
        apps.get_model("accounts", name).unscoped for name in ("User", "ApiKey", "AuditEntry")
    )
    made = entries.filter(action="key.created", actor_id__in=users.values("id"))
    for key_id, user_id in made.values_list("subject_id", "actor_id"):
        keys.filter(id=key_id).update(created_by_id=user_id)
    users.filter(is_active=False).update(session_epoch=1)


class Migration(migrations.Migration):
    dependencies = [("accounts", "0003_key_makers_and_session_epochs")]

    operations = [migrations.RunPython(fill_in, migrations.RunPython.noop)]
