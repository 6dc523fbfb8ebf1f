from html import escape

import pytest
from playwright.sync_api import expect

from oktivo.connections.selectors import list_own_connections
from tests.support.browser import Site
from tests.support.packs import ANSWERS, CALLS, install
from tests.support.tenants import data
from tests.support.tools import edit
from tools_app.packs.catalog import PACKS
from tools_app.selectors import list_tools

NAME = "slack_post_message"


def offered(api, agent):
    return api.get(f"/agents/{agent}/tools?format=openai").text


def test_the_gallery_leads_to_an_installed_pack(page, tenant, api, agent):
    hill = tenant.add_customer()
    theirs = api.add_agent(name="Hill desk", customerUID=hill.id)
    page.goto("/tools")
    expect(page.locator("#packs")).to_contain_text("hasn't met the live service")
    page.get_by_role("link", name="Google Calendar").click()
    page.get_by_label("Client ID").fill(ANSWERS["google-calendar"]["GOOGLE_CLIENT_ID"])
    page.get_by_label("Client secret").fill("google-client-secret")
    page.get_by_label("Customer").select_option(hill.id)
    page.get_by_label("Hill desk").check()
    expect(page.get_by_label("Front desk")).to_have_count(0)
    page.get_by_role("button", name="Install pack").click()
    expect(page.locator("#main")).to_contain_text("is still UTC")
    page.get_by_role("link", name="Connect Google Calendar").click()
    expect(page.locator("#main")).to_contain_text("Sign in at Google")
    assert "calendar_add_event" in offered(api, theirs)
    assert "calendar_add_event" not in offered(api, agent)


def test_a_second_customer_shares_the_tools_and_leaves_their_edits(site, tenant, api, agent):
    install(site, "slack", agent)
    [tool] = list_tools(tenant.actor)
    edit(api, data(api.get(f"/shared-tools/{tool.id}")), toolDescription="Our own words")
    hill = tenant.add_customer()
    theirs = api.add_agent(customerUID=hill.id)
    assert f"You already had {NAME}" in install(site, "slack", theirs, customer=hill.id)
    assert list_tools(tenant.actor).count() == 1
    assert "Our own words" in offered(api, theirs)
    bound = [data(api.get(f"/agents/{each}"))["connections"]["slack"] for each in (agent, theirs)]
    owners = [data(api.get(f"/connections/{each}"))["customerUID"] for each in bound]
    assert owners == [tenant.customer.id, hill.id]


def test_a_tool_or_binding_that_exists_is_never_replaced(site, tenant, api, agent, endpoint):
    own = api.add_tool(endpoint.url, agent, toolName=NAME)
    assert "already has another tool named" in install(site, "slack", agent)
    assert not list_own_connections(tenant.actor).exists()

    other = api.add_agent(name="Night desk")
    assert "is installed" in install(site, "slack", other)
    assert "call back" in offered(api, other)
    assert data(api.get(f"/shared-tools/{own['toolId']}"))["toolDescription"] == "Books"

    before = data(api.get(f"/agents/{other}"))
    assert "already has a connection" in install(site, "slack", other)
    assert data(api.get(f"/agents/{other}")) == before


def test_each_customers_editor_installs_for_their_own_agents_only(tenant, api, agent):
    hill = tenant.add_customer()
    theirs = api.add_agent(customerUID=hill.id)
    for customer, own, foreign in ((tenant.customer, agent, theirs), (hill, theirs, agent)):
        with Site(tenant.server, tenant.add_user("editor", customer)) as site:
            assert "is installed" not in install(site, "twilio", foreign)
            assert "is installed" in install(site, "twilio", own)
        assert "twilio_send_text" in offered(api, own)
    with Site(tenant.server, tenant.add_user("viewer")) as site:
        assert "Ready-made packs" not in site.get("/tools").text
        assert site.post("/tools/packs/slack").status_code == 403


def test_a_wrong_answer_is_named_and_nothing_is_saved(site, tenant, agent):
    for slug, pack in PACKS.items():
        text = install(site, slug, agent, **dict.fromkeys(ANSWERS[slug], "#front desk"))
        assert all(escape(question.problem) in text for question in pack.questions)
    text = install(site, "slack")
    assert "Choose at least one agent" in text
    assert ANSWERS["slack"]["SLACK_BOT_TOKEN"] not in text
    assert not list_tools(tenant.actor).exists()


@pytest.mark.parametrize("slug", PACKS)
def test_a_pack_is_a_configuration_that_applies_with_no_warning(api, slug):
    pack = PACKS[slug]
    config = {**pack.read().to_json(), "connections": [pack.fill_connection(ANSWERS[slug])]}
    applied = data(api.post("/config/apply", json={"config": config}))
    assert [each["name"] for each in applied["changes"]] == [pack.name, *CALLS[slug]]
    assert [each for each in applied["warnings"] if "sign-in" not in each] == []


def test_what_would_stop_a_call_is_said_once(site, api):
    text = install(site, "cal", api.add_agent(availableTools=[]))
    assert text.count("is still UTC") == text.count("is set not to use the new tools") == 1


@pytest.mark.parametrize("slug", PACKS)
def test_the_next_customer_is_asked_the_packs_own_questions(site, tenant, api, agent, slug):
    install(site, slug, agent)
    [slot] = data(api.get(f"/agents/{agent}"))["connections"]
    sent = {"name": "Hill", "agent": agent, f"connections.{slot}-source": "key"}
    refused = site.post("/settings/customers/from-agent", data=sent)
    assert escape(PACKS[slug].questions[0].problem) in refused.text

    done = site.post("/settings/customers/from-agent", data=sent | ANSWERS[slug])
    assert "Hill is set up" in done.text
    first, second = (each.open() for each in list_own_connections(tenant.actor))
    assert first == second
