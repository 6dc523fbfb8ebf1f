"""Changes that would hand a connection's secret to someone else, or take it from its tools."""

from tests.support.tenants import data
from tests.support.tools import NEW_TOKEN, add_connection, bearer, sent_token


def test_a_member_cant_share_a_connection_or_take_it_from_a_tool(tenant, api, agent, endpoint):
    connection = add_connection(api, endpoint.url, customerUID=tenant.customer.id)
    api.add_tool(endpoint.url, agentId=agent, connectionId=connection)
    member, path = tenant.signed_in(tenant.add_user("editor")), f"/connections/{connection}"
    assert member.patch(path, json={"customerUID": None}).status_code == 403
    assert member.delete(path).status_code == 409
    assert data(api.get(path))["customerUID"] == tenant.customer.id


def test_an_earlier_secret_is_not_brought_back_for_another_address(site, api, agent, endpoint):
    connection = add_connection(api, "https://diary.example.com")
    moved = {"origins": [endpoint.url], "auth": bearer(NEW_TOKEN)}
    data(api.patch(f"/connections/{connection}", json=moved))
    api.add_tool(endpoint.url, agent, connectionId=connection)
    refused = site.post(f"/integrations/{connection}/restore", follow_redirects=True)
    assert "saved for other origins" in refused.text
    assert sent_token(api, agent, endpoint) == NEW_TOKEN
