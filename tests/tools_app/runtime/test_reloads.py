"""An edit makes stale only the toolboxes and actors that were built from the rows it changed."""

import pytest

from oktivo.accounts.authentication import authenticate
from oktivo.accounts.models import Organization
from oktivo.connections.models import SigningSecret
from oktivo.db.snapshots import keep_snapshots, take_snapshot
from tests.support.tenants import data
from tests.support.tools import freeze
from tools_app.runtime.toolbox import load_toolbox

AUTH = {"type": "bearer", "token": "the-first-token"}


@pytest.mark.parametrize("is_pinned", [False, True])
@pytest.mark.parametrize("kind", ["request", "webhook"])
def test_only_its_own_rows_make_a_toolbox_stale(tenant, api, agent, endpoint, kind, is_pinned):
    tool = api.add_tool(endpoint.url, agent, auth=AUTH, kind=kind)["toolId"]
    other_agent = api.add_agent()
    other = api.add_tool(endpoint.url, other_agent, toolName="cancel")["toolId"]
    if is_pinned:
        freeze(api, agent)
    # The first load may make the signing secret.
    load_toolbox(tenant.organization.id, agent)

    def survives(method, route, **body):
        toolbox = take_snapshot(load_toolbox, tenant.organization.id, agent)
        actor = take_snapshot(authenticate, api.token)
        data(api.request(method, route, json=body))
        assert actor.is_current()
        return toolbox.is_current()

    assert survives("PATCH", f"/shared-tools/{other}", path="/moved")
    assert survives("PATCH", f"/agents/{other_agent}", name="Renamed")
    assert survives("POST", "/agents", name="New")
    assert not survives("PATCH", f"/shared-tools/{tool}", auth=AUTH | {"token": "another-token"})
    assert not survives("PATCH", f"/agents/{agent}", allowToolUse=False)
    assert survives("POST", "/signing-secret/rotate") == (kind == "request")
    assert not survives("PATCH", f"/shared-tools/{tool}", isActive=False)


def test_a_load_that_wrote_is_never_taken_for_current(tenant, api, agent, endpoint):
    api.add_tool(endpoint.url, agent, kind="webhook")
    SigningSecret.unscoped.filter(organization=tenant.organization).delete()
    assert not take_snapshot(load_toolbox, tenant.organization.id, agent).is_current()


def test_a_kept_read_is_built_once_and_follows_each_change_even_within_another(tenant):
    own, loads = Organization.unscoped.filter(id=tenant.organization.id), []

    @keep_snapshots
    def read_name():
        loads.append(True)
        return own.get().name

    assert (read_name(), read_name(), len(loads)) == ("Harbour Clinic", "Harbour Clinic", 1)
    outer = take_snapshot(read_name)
    assert outer.is_current()
    own.update(name="Hill")
    assert not outer.is_current()
    assert (take_snapshot(read_name).value, read_name(), len(loads)) == ("Hill", "Hill", 2)
