"""One shared tool, and a connection of its own for each agent."""

from dataclasses import dataclass

import pytest
from standardwebhooks import Webhook

from logs_app.models import Incident
from oktivo.core.errors import Conflict
from oktivo.jobs.models import Job
from tests.support.endpoint import Endpoint
from tests.support.tenants import INTERNAL, data
from tests.support.tools import NEW_TOKEN, add_connection, bearer, change, edit, freeze, route
from tools_app.runtime import run_sync, send_again


@dataclass
class Clinic:
    customer: object
    agent: str
    connection: str
    endpoint: Endpoint

    def received(self):
        return [(each.target, each.headers["Authorization"]) for each in self.endpoint.requests]


@pytest.fixture
def clinics(tenant, api):
    def add(name, endpoint):
        customer = tenant.add_customer(name)
        connection = add_connection(
            api, token=f"key-of-{name}", baseUrl=f"{endpoint.url}/{name}/", customerUID=customer.id
        )
        agent = api.add_agent(name=name, customerUID=customer.id, connections={"pms": connection})
        return Clinic(customer, agent, connection, endpoint)

    with Endpoint() as north, Endpoint() as south:
        yield add("north", north), add("south", south)


@pytest.fixture
def tool(api, clinics):
    return api.add_tool("", *(each.agent for each in clinics), connectionSlot="pms", path="/visits")


def test_each_agent_reaches_its_own_host_with_its_own_key(api, clinics, tool):
    north, south = clinics
    assert api.invoke(north.agent)["success"]
    assert api.invoke(south.agent)["success"]
    assert north.received() == [("/north/visits", "Bearer key-of-north")]
    assert south.received() == [("/south/visits", "Bearer key-of-south")]

    [handed] = data(api.get(f"/internal/agent-tools/{south.agent}", headers=INTERNAL))
    assert handed["fullUrl"] == f"{south.endpoint.url}/south/visits"
    assert handed["auth"]["token"] == "key-of-south"


def test_a_connection_without_a_base_url_serves_only_its_own_origins(api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, connectionSlot="pms", method="GET")
    change(api, agent, connections={"pms": add_connection(api, endpoint.url)})
    assert api.invoke(agent)["success"]
    with Endpoint() as other:
        edit(api, tool, baseUrl=other.url)
        assert api.invoke(agent)["error"] == "integration_unavailable"
        assert other.requests == []


def test_an_unbound_slot_warns_and_sends_nothing(api, tenant, tool):
    agent = api.add_agent(customerUID=tenant.customer.id)
    linked = api.post(f"/agents/{agent}/linked-tools", json={"toolId": tool["toolId"]})
    assert "no connection in the slot pms" in linked.text
    assert api.invoke(agent)["error"] == "integration_unavailable"
    handed = api.get(f"/internal/agent-tools/{agent}", headers=INTERNAL).json()
    [warning] = handed["warnings"]
    assert (handed["data"], warning.split()[0]) == ([], tool["toolName"])
    assert "slot pms" in warning


def test_an_agent_is_never_bound_to_another_customers_connection(api, tenant, clinics):
    north, south = clinics
    theirs = {"connections": {"pms": south.connection}}
    member = tenant.key(customer_id=north.customer.id)
    assert api.patch(f"/agents/{north.agent}", json=theirs).status_code == 400
    assert member.patch(f"/agents/{north.agent}", json=theirs).status_code == 404
    moved = api.patch(f"/connections/{north.connection}", json={"customerUID": south.customer.id})
    assert moved.status_code == 409


def test_a_base_url_stays_within_origins_that_the_secret_was_entered_for(api, clinics, tool):
    north, south = clinics
    path, elsewhere = f"/connections/{north.connection}", south.endpoint.url
    moved = {"baseUrl": elsewhere, "origins": [elsewhere]}
    assert data(api.get(path))["origins"] == [north.endpoint.url]
    for refused in ({"baseUrl": elsewhere}, moved, {"baseUrl": north.endpoint.url + "/{{x}}"}):
        assert api.patch(path, json=refused).status_code == 400
    assert api.patch(path, json={"baseUrl": None}).status_code == 409

    data(api.patch(path, json={**moved, "auth": bearer(NEW_TOKEN)}))
    api.invoke(north.agent)
    assert south.received() == [("/visits", f"Bearer {NEW_TOKEN}")]


def test_a_bound_connection_is_not_deleted(api, clinics):
    north, south = clinics
    refused = api.delete(f"/connections/{north.connection}")
    assert (refused.status_code, "north (as pms)" in refused.text) == (409, True)
    change(api, north.agent, connections={"pms": None})
    data(api.delete(f"/agents/{south.agent}"))
    for clinic in clinics:
        data(api.delete(f"/connections/{clinic.connection}"))


def test_a_version_follows_the_binding(api, clinics, tool, endpoint):
    north, _ = clinics
    freeze(api, north.agent)
    edit(api, tool, connectionSlot=None, baseUrl=north.endpoint.url, auth=bearer("not-for-it"))
    staging = add_connection(api, token=NEW_TOKEN, baseUrl=endpoint.url)
    change(api, north.agent, connections={"pms": staging})
    assert api.invoke(north.agent)["success"]
    assert [r.headers["Authorization"] for r in endpoint.requests] == [f"Bearer {NEW_TOKEN}"]


def test_a_version_keeps_its_credential_when_the_tool_takes_a_slot(api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, auth=bearer(NEW_TOKEN))
    freeze(api, agent)
    assert edit(api, tool, connectionSlot="pms")["auth"] == {"type": "none"}
    api.invoke(agent)
    assert [r.headers["Authorization"] for r in endpoint.requests] == [f"Bearer {NEW_TOKEN}"]


def test_a_slot_and_a_credential_are_not_both_taken(api, tool):
    for extra in ({"auth": bearer()}, {"kind": "local"}, {"connectionSlot": "P M S"}):
        assert "connectionSlot" in api.patch(route(tool), json=extra).json()["errors"]


def test_one_outage_neither_stops_nor_blames_the_other_clinic(api, tenant, clinics, tool):
    north, south = clinics
    edit(api, tool, method="GET")
    data(api.put("/alerts", json={"url": f"{south.endpoint.url}/alerts"}))
    north.endpoint.reply(status=503)
    errors = [api.invoke(north.agent)["error"] for _ in range(6)]
    assert errors[-1] == "circuit_open"
    assert api.invoke(south.agent)["success"]

    [incident] = Incident.unscoped.filter(tool_id=tool["toolId"], closed_at=None)
    assert (incident.connection_id, incident.connection_label) == (
        north.connection,
        "north's Diary",
    )
    [alert] = Job.unscoped.filter(owner=tenant.organization.id, kind="alert.post")
    assert (alert.payload["event"], alert.payload["connectionId"]) == ("failing", north.connection)

    change(api, north.agent, connections={})
    assert not Incident.unscoped.filter(tool_id=tool["toolId"], closed_at=None).exists()


def test_a_stored_call_is_not_sent_through_another_binding(api, tenant, clinics, tool):
    north, _ = clinics
    # The same host and key: only the binding differs.
    twin = add_connection(api, token="key-of-north", baseUrl=f"{north.endpoint.url}/north/")
    north.endpoint.reply(drop=True)
    unknown = api.invoke(north.agent, conversationId="a")
    change(api, north.agent, connections={"pms": twin})
    with pytest.raises(Conflict):
        run_sync(lambda runtime: send_again(runtime, tenant.actor, unknown["logId"]))

    edit(api, tool, requiresConfirmation=True)
    held = api.invoke(north.agent, conversationId="b")["confirmation"]["id"]
    change(api, north.agent, connections={"pms": north.connection})
    decided = api.post(f"/agents/{north.agent}/confirmations/{held}", json={"decision": "approve"})
    assert decided.json()["error"] == "confirmation_expired"
    assert len(north.endpoint.requests) == 1


def test_the_organizations_connection_serves_only_an_admins_request(api, tenant, agent, endpoint):
    member = tenant.key(customer_id=tenant.customer.id)
    shared = add_connection(api, baseUrl=endpoint.url)
    assert member.patch(f"/agents/{agent}", json={"connections": {"a": shared}}).status_code == 403
    change(api, agent, connections={"pms": shared})
    tool = member.add_tool("", agentId=agent, connectionSlot="pms", method="GET", path="/mine")
    freeze(member, agent)
    edit(api, tool, isActive=False)
    edit(api, tool, isActive=True)
    assert member.invoke(agent)["error"] == "integration_unavailable"
    assert not member.post(f"{route(tool)}/test", json={}).json()["success"]
    copy = api.add_agent(copyOf=agent)
    assert member.invoke(copy)["error"] == "integration_unavailable"
    assert endpoint.requests == []

    edit(api, tool)
    assert member.invoke(agent)["success"]
    change(member, agent, liveVersion=None, connections={"pms": shared})
    edit(member, tool, toolDescription="Reworded")
    assert member.invoke(agent)["success"]
    edit(member, tool, path="/everyones")
    assert member.invoke(agent)["error"] == "integration_unavailable"
    assert [each.target for each in endpoint.requests] == ["/mine", "/mine"]


def test_a_test_uses_the_chosen_agents_binding(api, clinics, tool):
    north, south = clinics
    assert "agentId" in api.post(f"{route(tool)}/test", json={}).json()["errors"]
    assert api.post(f"{route(tool)}/test", json={"agentId": south.agent}).json()["success"]
    assert (north.received(), south.received()) == ([], [("/south/visits", "Bearer key-of-south")])


def test_a_copy_takes_no_credential_to_another_customer(api, tenant, clinics, tool, endpoint):
    north, south = clinics
    change(api, north.agent, instructions="Be kind", variables={"api_key": NEW_TOKEN, "site": "n"})
    api.add_tool(endpoint.url, agentId=north.agent, toolName="own", auth=bearer(NEW_TOKEN))
    api.add_tool(endpoint.url, north.agent, toolName="theirs", customerUID=north.customer.id)

    staging = api.add_agent(name="Staging", copyOf=north.agent)
    for name in ("book", "own", "theirs"):
        assert api.invoke(staging, toolName=name)["success"]
    assert endpoint.requests[0].headers["Authorization"] == f"Bearer {NEW_TOKEN}"

    wanted = {"name": "Copy", "copyOf": north.agent, "customerUID": south.customer.id}
    bare = data(api.post("/agents", json=wanted))
    assert (bare["instructions"], bare["variables"]) == ("Be kind", {"site": "n"})
    assert (bare["connections"], bare["linkedToolIds"]) == ({}, [tool["toolId"]])
    [group] = data(api.get("/dynamic-tools", params={"agentId": bare["agentId"]}))
    assert [(t["isActive"], t["auth"]) for t in group["tools"]] == [(False, {"type": "none"})]
    for said in ("api_key", "theirs isn't linked", "own is switched off", "slot pms"):
        assert said in " ".join(bare["warnings"])

    refused = api.post("/agents", json={**wanted, "connections": {"pms": north.connection}})
    assert refused.status_code == 400
    assert api.invoke(api.add_agent(**wanted, connections={"pms": south.connection}))["success"]
    assert south.received() == [("/south/visits", "Bearer key-of-south")]


def test_a_named_secret_comes_from_the_binding(api, agent, endpoint):
    headers = [{"key": "X-Site", "value": "{{secrets.site}}"}]
    tool = api.add_tool("", agent, connectionSlot="pms", method="GET", headers=headers)
    connection = add_connection(api, baseUrl=endpoint.url)
    assert "named secret site" in str(change(api, agent, connections={"pms": connection}))
    path = f"/connections/{connection}"
    data(api.patch(path, json={"auth": {"secrets": {"site": NEW_TOKEN}}}))
    assert NEW_TOKEN not in str(api.log(api.invoke(agent)))
    assert endpoint.requests[0].headers["X-Site"] == NEW_TOKEN
    assert api.patch(path, json={"auth": {"secrets": {"site": None}}}).status_code == 409

    report = data(api.post(f"{route(tool)}/check", json={"changes": {"path": "/v2"}}))
    assert (report["refused"], report["changed"][0]["after"]["url"]) == ([], "~slot~/v2")


def test_a_members_address_never_gets_the_organizations_signature(api, tenant, agent, endpoint):
    member, own = tenant.key(customer_id=tenant.customer.id), {"customerUID": tenant.customer.id}
    api.add_tool("", agent, connectionSlot="hook", kind="webhook")
    for maker, signer in ((api, {}), (member, own)):
        address = add_connection(maker, baseUrl=endpoint.url, auth={"type": "none"}, **own)
        change(maker, agent, connections={"hook": address})
        api.invoke(agent)
        request, secret = endpoint.requests.pop(), data(api.get("/signing-secret", params=signer))
        assert Webhook(secret["secret"]).verify(request.body, dict(request.headers))
