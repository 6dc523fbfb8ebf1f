"""Slots in the wizard, on an agent's and a tool's page, and in the form for a new customer."""

import html
import re

import pytest
from playwright.sync_api import expect

from oktivo.accounts.models import Customer
from oktivo.connections.models import Connection
from tests.support.browser import Site, assert_queries_dont_grow
from tests.support.endpoint import Endpoint
from tests.support.servers import wait_for
from tests.support.tenants import data
from tests.support.tools import NEW_TOKEN, add_connection, change, edit, route
from tests.support.wizard import BASICS, Wizard, press

FORM = "/settings/customers/from-agent"


@pytest.fixture
def tool(api, tenant, agent, endpoint):
    own = add_connection(api, baseUrl=endpoint.url, customerUID=tenant.customer.id)
    change(api, agent, connections={"pms": own})
    return api.add_tool("", agent, connectionSlot="pms", method="GET", path="/visits")


def newest_agent(api):
    return max(data(api.get("/agents")), key=lambda agent: agent["createdAt"])


def key_for(slot, url, token=NEW_TOKEN):
    fields = {"-source": "key", "-base_url": url, ".auth-type": "bearer", ".auth-token": token}
    return {f"connections.{slot}{name}": value for name, value in fields.items()}


def test_the_wizard_makes_a_slot_and_tests_with_the_chosen_agent(site, api, agent, tool, endpoint):
    wizard, unbound = Wizard(site), api.add_agent(name="Unbound")
    wizard.post("basics", BASICS)
    wizard.post("endpoint", {"url": "/free", "connectionSlot": " PMS "})
    assert "auth-token" not in (settings := wizard.get("settings").text)
    assert "~pms~/free" in settings
    wizard.post("agents", {"agents": [agent, unbound]})
    refused = wizard.post("verify", {"test-agent": unbound}, do="test")
    assert "Unbound has no connection in the slot pms" in refused.text

    wizard.post("verify", {"test-agent": agent}, do="test")
    wait_for(lambda: "The test passed" in wizard.get("verify").text)
    assert wizard.post("verify", do="save").headers["location"] == "/tools"
    assert api.invoke(agent, toolName="find")["success"]
    assert [request.target for request in endpoint.requests] == ["/free", "/free"]


def test_an_agents_page_binds_a_slot(site, api, tenant, agent, tool, endpoint):
    path, first = f"/agents/{agent}/slots", newest_agent(api)["connections"]["pms"]
    theirs = add_connection(api, baseUrl=endpoint.url, customerUID=tenant.add_customer().id)
    assert theirs not in site.get(path).text
    assert site.post(path, data={"connections_pms": theirs}).status_code == 200

    site.post(f"{path}/new?slot=pms", data=key_for("pms", f"{endpoint.url}/v2"))
    api.invoke(agent)
    site.post(path, data={"connections_pms": first})
    api.invoke(agent)
    assert [request.target for request in endpoint.requests] == ["/v2/visits", "/visits"]
    assert f'href="{path}"' in site.get("/integrations").text

    site.post(path, data={"connections_pms": ""})
    assert "has no connection in the slot pms" in site.get(f"/agents/{agent}/tools").text


def test_a_tools_page_shows_who_is_connected_and_who_is_failing(site, api, tenant, agent, tool):
    other = tenant.add_customer("Hill")
    api.add_agent(name="Unbound", copyOf=agent, customerUID=other.id)
    with Endpoint() as down:
        down.reply(status=500)
        theirs = add_connection(api, baseUrl=down.url, customerUID=other.id)
        copy = {"copyOf": agent, "customerUID": other.id, "connections": {"pms": theirs}}
        api.invoke(api.add_agent(name="Down", **copy))
    path = f"/tools/{tool['toolId']}"
    assert "1 failing · 1 not connected · 1 connected" in site.get(path).text
    assert "Hill's Diary" in html.unescape(site.get("/").text)
    with Site(tenant.server, tenant.add_user("editor")) as member:
        assert ">1 connected<" in member.get(path).text
    assert_queries_dont_grow(tenant.admin, path, lambda _: api.add_agent(copyOf=agent))


def test_an_admin_approves_only_the_request_that_they_saw(site, api, tenant, agent, endpoint):
    change(api, agent, connections={"pms": add_connection(api, baseUrl=endpoint.url)})
    member = tenant.key(customer_id=tenant.customer.id)
    tool = member.add_tool("", agentId=agent, connectionSlot="pms", kind="webhook")
    page = f"/tools/{tool['toolId']}"

    def approval():
        return re.search(rf"{page}/approve/\d+", site.get(page).text)[0]

    seen = approval()
    edit(member, tool, path="/other")
    assert site.post(seen).status_code == 409
    assert not member.invoke(agent)["success"]
    site.post(approval())
    assert member.invoke(agent)["success"]
    assert data(api.get(route(tool)))["signedWith"] == "customer"
    assert "Approved" in site.get(f"{page}/history").text


def test_one_form_sets_up_a_customer(page, api, agent, tool):
    with Endpoint() as theirs:
        page.goto(FORM)
        page.get_by_label("Customer's name").fill("Northside")
        page.get_by_label("Agent to copy").select_option(agent)
        page.get_by_label("Address").fill(f"{theirs.url}/api")
        page.get_by_label("Token or key").fill(NEW_TOKEN)
        press(page, "Set up customer")
        expect(page.get_by_role("heading", name="Northside is set up")).to_be_visible()
        assert api.invoke(newest_agent(api)["agentId"])["success"]
        [request] = theirs.requests
    assert request.target == "/api/visits"
    assert request.headers["Authorization"] == f"Bearer {NEW_TOKEN}"


def test_a_mistake_in_one_slot_saves_nothing(site, api, tenant, agent, tool, endpoint):
    api.add_tool("", agent, toolName="text", connectionSlot="sms")
    sent = {"name": "Northside", "agent": agent, **key_for("pms", endpoint.url)}
    refused = site.post(FORM, data=sent | key_for("sms", endpoint.url, token=""))
    assert 'id="id_connections.sms.auth-token_error"' in refused.text
    assert NEW_TOKEN not in refused.text
    for model in (Customer, Connection):
        assert model.unscoped.filter(organization=tenant.organization).count() == 1

    edit(api, tool, baseUrl=endpoint.url)
    nowhere = site.post(FORM, data=sent | key_for("pms", "") | {"connections.sms-source": "later"})
    assert "Enter the address of the customer" in nowhere.text

    later = site.post(FORM, data=sent | {"connections.sms-source": "later"})
    assert "Northside has no connection in the slot sms" in later.text


def test_a_new_customer_signs_in_to_their_own_account(site, api, tenant, agent, endpoint):
    auth = {"type": "oauth2", "grant": "authorization_code", "refreshToken": "the-first-clinics"}
    auth |= {"authorizeUrl": endpoint.url, "tokenUrl": endpoint.url, "clientId": "app"}
    first = add_connection(api, endpoint.url, auth=auth, customerUID=tenant.customer.id)
    change(api, agent, connections={"cal": first})
    api.add_tool(endpoint.url, agent, connectionSlot="cal")

    done = site.post(FORM, data={"name": "North", "agent": agent, "connections.cal-source": "link"})
    made = newest_agent(api)
    connection = data(api.get(f"/connections/{made['connections']['cal']}"))
    assert (connection["status"], connection["auth"]["clientId"]) == ("needs_sign_in", "app")
    assert not api.invoke(made["agentId"])["success"]
    assert endpoint.requests == []
    with Site(tenant.server) as customer:
        assert "North" in customer.get(re.search(r"/connect/[\w-]{40,}", done.text)[0]).text
