"""A change made at one process holds for the very next call at another."""

import pytest

from oktivo.accounts.actions import revoke_key, set_plan, update_customer, update_user
from oktivo.accounts.authentication import actor_for
from oktivo.accounts.selectors import list_keys
from tests.support.tenants import Api, data


@pytest.fixture
def tool(api, second_api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, method="GET")
    assert second_api.invoke(agent)["success"]
    return tool["toolId"]


def test_an_edit(tool, api, second_api, agent, endpoint):
    for number in range(5):
        data(api.patch(f"/shared-tools/{tool}", json={"path": f"/{number}"}))
        second_api.invoke(agent)
        assert endpoint.requests[-1].target == f"/{number}"


@pytest.mark.parametrize("change", ["unlink", "deactivate", "delete", "plan", "customer"])
def test_a_tool_that_is_taken_away(tool, tenant, api, second_api, agent, change):
    superadmin = actor_for(tenant.add_user("admin", is_superadmin=True))
    {
        "unlink": lambda: api.delete(f"/agents/{agent}/linked-tools/{tool}"),
        "deactivate": lambda: api.patch(f"/shared-tools/{tool}", json={"isActive": False}),
        "delete": lambda: api.delete(f"/shared-tools/{tool}"),
        "plan": lambda: set_plan(superadmin, organization_id=tenant.organization.id, features=[]),
        "customer": lambda: update_customer(
            tenant.actor, customer_id=tenant.customer.id, name="Clinic", features=[]
        ),
    }[change]()
    assert second_api.invoke(agent)["error"] == "tool_not_found"
    assert data(second_api.get(f"/agents/{agent}/tools")) == []
    expected = 403 if change in ("plan", "customer") else 200
    assert second_api.get("/shared-tools").status_code == expected


def test_a_revoked_key(tool, tenant, second_api, agent):
    revoke_key(tenant.actor, key_id=list_keys(tenant.actor).get().id)
    assert second_api.post(f"/agents/{agent}/invoke", json={"toolName": "book"}).status_code == 401


def test_a_lowered_role(tool, tenant, second_server, agent):
    editor = tenant.add_user("editor")
    client = Api(second_server, tenant.signed_in(editor).token)
    assert client.invoke(agent)["success"]
    update_user(tenant.actor, user_id=editor.id, role="viewer", customer_id=tenant.customer.id)
    assert client.get(f"/agents/{agent}/tools").status_code == 403
