"""A customer, their connections and their agent in one request."""

import pytest

from tests.support.browser import Site
from tests.support.endpoint import Endpoint
from tests.support.tenants import data
from tests.support.tools import NEW_TOKEN, add_connection, change

KEY = {"type": "bearer", "token": NEW_TOKEN}
LINK = {"connectLink": True}


@pytest.fixture
def member(tenant):
    return tenant.key(customer_id=tenant.customer.id)


@pytest.fixture
def add(api, agent):
    def post(filling, **fields):
        body = {"name": "North", "copyOf": agent, "connections": {"cal": filling}}
        return api.post("/customers", json=body | fields)

    return post


@pytest.fixture
def signed_in(api, tenant, agent, endpoint):
    """The route of the first customer's connection, whose app an admin has entered."""
    auth = {"type": "oauth2", "grant": "authorization_code", "refreshToken": "the-first-clinics"}
    auth |= {"authorizeUrl": endpoint.url, "tokenUrl": endpoint.url, "clientId": "app"}
    auth |= {"clientSecret": "the-agencys", "authorizeParams": {"login_hint": "a@example.com"}}
    first = add_connection(api, endpoint.url, auth=auth, customerUID=tenant.customer.id)
    change(api, agent, connections={"cal": first})
    api.add_tool(endpoint.url, agent, connectionSlot="cal")
    return f"/connections/{first}"


def test_one_request_sets_up_a_customer_or_nothing(api, add, signed_in):
    with Endpoint() as theirs:
        filling = {"baseUrl": theirs.url, "auth": KEY}
        for wrong in (
            add(filling | LINK),
            add({"baseUrl": theirs.url}),
            add(filling | {"auth": {"type": "bearer"}}),
            add({"connectionId": signed_in.rpartition("/")[2]}),
            add(filling, timeZone="Mars"),
            add(filling, copyOf=None),
        ):
            assert wrong.status_code == 400, wrong.text
        assert len(data(api.get("/customers"))) == 1

        agent = data(add(filling, timeZone="Asia/Tokyo"))["agentId"]
        assert api.invoke(agent)["success"]
        assert theirs.requests[0].headers["Authorization"] == f"Bearer {NEW_TOKEN}"
    assert data(api.get(f"/agents/{agent}"))["timeZone"] == "Asia/Tokyo"


def test_a_lent_apps_secret_serves_only_sign_ins_at_its_own_provider(api, tenant, add, signed_in):
    made = data(add(LINK))
    with Site(tenant.server) as manager:
        assert "North" in manager.get(made["connectLinks"]["cal"]).text
    theirs = f"/connections/{data(api.get('/agents/' + made['agentId']))['connections']['cal']}"
    assert "a@example.com" not in api.get(theirs).text
    member = tenant.key(customer_id=made["customerUID"])
    with Endpoint() as other:
        for auth in ({"grant": "client_credentials"}, {"tokenUrl": other.url}):
            assert "Enter this secret again" in member.patch(theirs, json={"auth": auth}).text


def test_an_app_that_a_member_has_changed_isnt_lent(api, member, add, signed_in, endpoint):
    data(member.patch(signed_in, json={"name": "Renamed"}))
    assert add(LINK, name="Before").status_code == 201
    data(member.patch(signed_in, json={"auth": {"authorizeUrl": f"{endpoint.url}/mine"}}))
    data(api.patch(signed_in, json={"auth": {"scope": "more"}}))
    assert "A member set up the app" in add(LINK).text


def test_nobody_is_sent_to_sign_in_at_another_customers_system(api, add, signed_in, endpoint):
    data(api.patch(signed_in, json={"baseUrl": endpoint.url}))
    with Endpoint() as theirs:
        assert "signs in at its own address" in add(LINK | {"baseUrl": theirs.url}).text
    assert add(LINK | {"baseUrl": endpoint.url}).status_code == 201


def test_a_new_key_never_goes_to_a_host_that_another_customer_chose(
    api, member, agent, add, signed_in
):
    with Endpoint() as members:
        member.add_tool(members.url, agentId=agent, toolName="mine", connectionSlot="cal")
        copy = data(add({"auth": KEY}))["agentId"]
        assert api.invoke(copy, toolName="mine")["error"] == "integration_unavailable"
        assert members.requests == []
    assert api.invoke(copy)["success"]


def test_a_named_secret_that_a_file_left_out_isnt_shown_as_set(api, site, endpoint):
    auth = {"type": "bearer", "secrets": {"given": "a-long-value"}, "secretNames": ["awaited"]}
    config = {"connections": [{"name": "PMS", "baseUrl": endpoint.url, "auth": auth}]}
    data(api.post("/config/apply", json={"config": config}))
    [connection] = data(api.get("/connections"))
    assert site.get(f"/integrations/{connection['connectionId']}").text.count(">Set<") == 1
