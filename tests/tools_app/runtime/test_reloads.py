"""An edit makes stale only the toolboxes and actors that were built from the rows it changed."""

import pytest

from oktivo.accounts.authentication import authenticate
from oktivo.connections.models import SigningSecret
from oktivo.db.snapshots import take_snapshot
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
