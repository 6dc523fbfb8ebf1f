"""What the upgrade does for keys and users that the first release stored."""

from importlib import import_module

from django.apps import apps
from django.db import transaction

from oktivo.accounts.actions import create_key
from oktivo.accounts.models import ApiKey, User

grant = import_module("oktivo.accounts.migrations.0002_grant_org_manage")
erasing = import_module("oktivo.accounts.migrations.0006_grant_logs_write")
filling = import_module("oktivo.accounts.migrations.0004_fill_in_makers_and_epochs")


def test_only_keys_that_could_do_everything_gain_scopes_and_makers_are_found(tenant):
    gone = tenant.add_user("editor", is_active=False)
    # Rolled back, since these steps change every organization in the shared database.
    with transaction.atomic():
        made = [
            create_key(tenant.actor, name="All", scopes=grant.EARLIER),
            create_key(tenant.actor, name="Some", scopes=grant.EARLIER - {"invoke"}),
            create_key(
                tenant.system, name="One", scopes=grant.EARLIER, customer_id=tenant.customer.id
            ),
        ]
        keys = ApiKey.unscoped.filter(id__in=[key.id for key, _ in made])
        keys.update(created_by=None)
        grant.grant_org_manage(apps, None)
        erasing.grant_logs_write(apps, None)
        assert [key.name for key in keys.all() if "logs:write" in key.scopes] == ["All"]
        filling.fill_in(apps, None)
        assert {key.name: ("org:manage" in key.scopes, key.created_by_id) for key in keys} == {
            "All": (True, tenant.admin.id),
            "Some": (False, tenant.admin.id),
            "One": (False, None),
        }
        assert User.unscoped.get(id=gone.id).get_session_auth_hash() != gone.get_session_auth_hash()
        assert User.unscoped.get(id=tenant.admin.id).session_epoch == 0
        transaction.set_rollback(True)
