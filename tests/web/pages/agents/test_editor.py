import pytest
from playwright.sync_api import expect

from oktivo.accounts.access import Feature
from tests.support.browser import MARKUP, assert_queries_dont_grow, expect_toast
from tests.support.tenants import data

ODD = {
    "name": "Two\nlines",
    "instructions": "\n  Be brief.\r\nVery.\n",
    "variables": {
        "branch": "007",
        "blank": "",
        "lines": "\na\nb ",
        "windows": "a\r\nb",
        "count": 12345678901234567890123,
        "ratio": 1.0,
        "open": False,
        "nothing": None,
        "hours": {"mon": [9, 17]},
        " spaced ": "kept",
    },
    "voice": {"id": "aria", "speed": 1.1},
    "timeZone": "Asia/Tokyo",
    "availableTools": ["not_made_yet", "book"],
    "transfers": [{"name": "Desk", "number": "+14155550123", "when": "Asked\r\nfor"}],
}


def stored(api, agent):
    return {**data(api.get(f"/agents/{agent}")), "updatedAt": None}


def save(page):
    with page.expect_navigation():
        page.get_by_role("button", name="Save", exact=True).click()
    expect_toast(page, "Saved")


def test_an_agent_is_created_set_up_found_and_deleted(page, api, model):
    api.add_agent(name="Other")
    page.goto("/agents/new")
    page.get_by_label("Name").fill("Reception")
    page.get_by_role("button", name="Create agent").click()
    page.get_by_label("Instructions").fill("Be kind.\nBe quick.")
    agent = page.url.rsplit("/", 1)[1]
    page.get_by_label("OpenAI").check()
    page.get_by_label("Connection").select_option("new")
    page.get_by_label("API key").fill("sk-pasted-0123456789")
    page.get_by_label("Base URL").fill(f"{model.url}/v1")
    page.get_by_role("button", name="Save and continue").click()
    expect(page.get_by_text("Enter the model's name")).to_be_visible()
    page.get_by_label("Model", exact=True).fill("gpt-4o")
    page.get_by_role("button", name="Save and continue").click()
    page.get_by_label("Time zone").select_option("Europe/London")
    page.get_by_role("button", name="Save and continue").click()
    page.get_by_role("button", name="Add target").click()
    page.get_by_label("Name", exact=True).fill("Billing")
    page.get_by_label("Number").fill("call me")
    page.get_by_role("button", name="Save and continue").click()
    expect(page.get_by_text("Billing: Enter a phone number")).to_be_visible()
    page.get_by_label("Number").fill("+1 (415) 555-0123")
    page.get_by_role("button", name="Save and continue").click()
    expect(page.locator("[aria-current=step]")).to_have_text("Analysis")
    expect(page.get_by_role("region", name="Figures")).to_be_visible()

    assert stored(api, agent)["timeZone"] == "Europe/London"
    transfer = api.invoke(agent, {"target": "Billing"}, "transfer_call")["result"]
    assert transfer == {"action": "transfer", "target": "Billing", "number": "+14155550123"}
    data(api.post(f"/agents/{agent}/chat", json={"message": "Hello"}))
    assert model.requests[0].headers["Authorization"] == "Bearer sk-pasted-0123456789"
    assert model.last["messages"][0]["content"].startswith("Be kind.\nBe quick.\n\nToday is")

    page.goto("/agents")
    page.get_by_label("Search agents").fill(" RECEP")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_label("Actions for Reception").click()
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("button", name="Delete agent").click()
    expect_toast(page, "Reception deleted")
    assert api.get(f"/agents/{agent}").status_code == 404


def test_saving_a_step_loses_nothing_that_the_api_set(page, api, model):
    agent = api.add_agent(**ODD, model={**model.fields(api), "temperature": 0})
    before = stored(api, agent)
    for step in ("/voice", "/tools", ""):
        page.goto(f"/agents/{agent}{step}")
        save(page)
    assert repr(stored(api, agent)) == repr(before)

    page.get_by_role("button", name="Add variable").click()
    page.get_by_label("Variable name").last.fill("seats")
    page.get_by_label("Variable type").last.select_option("json")
    page.get_by_label("Variable value").last.fill("4")
    page.get_by_label("Temperature").fill("0.5")
    save(page)
    assert stored(api, agent) == before | {
        "variables": {**ODD["variables"], "seats": 4},
        "model": {**before["model"], "temperature": 0.5},
    }


def test_a_save_keeps_what_changed_meanwhile_and_asks_before_replacing_it(page, api, agent):
    page.goto(f"/agents/{agent}")
    data(api.patch(f"/agents/{agent}", json={"description": "Theirs", "instructions": "Theirs"}))
    page.get_by_label("Instructions").fill("Mine")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("Someone else changed this")).to_be_visible()
    assert stored(api, agent)["instructions"] == "Theirs"
    save(page)
    saved = stored(api, agent)
    assert (saved["description"], saved["instructions"]) == ("Theirs", "Mine")


def test_only_the_tools_that_are_unticked_stop_being_offered(page, api, agent):
    for name in ("book", "cancel"):
        api.add_tool("", agent, toolName=name, kind="local")
    page.goto(f"/agents/{agent}/voice")
    page.get_by_label("Only some").check()
    page.get_by_label("cancel", exact=True).uncheck()
    save(page)
    assert stored(api, agent)["availableTools"] == ["book"]


def test_changing_steps_asks_before_dropping_unsaved_input(page, agent):
    page.goto(f"/agents/{agent}")
    page.get_by_role("link", name="Voice & Settings").click()
    page.get_by_label("Language").fill("cy")
    page.get_by_role("link", name="Agent Setup").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_label("Language")).to_have_value("cy")
    page.get_by_role("link", name="Agent Setup").click()
    page.get_by_role("button", name="Discard changes").click()
    expect(page.locator("[aria-current=step]")).to_have_text("Agent Setup")


@pytest.mark.parametrize(
    ("step", "sent", "problem"),
    [
        ("", {"variables_name": "n", "variables_type": "json", "variables_value": "{"}, "n: Not"),
        ("", {"variables_name": "", "variables_type": "text", "variables_value": "1"}, "a name"),
        ("", {"model_connection_id": "new", "model_provider": "openai"}, "Paste the provider"),
        ("/voice", {"voice": '{"id":'}, "Not valid JSON"),
        ("/voice", {"time_zone": "Mars/Olympus"}, "Use an IANA time zone"),
        ("/voice", {"tool_callback_url": "nonsense"}, "errorlist"),
    ],
)
def test_bad_input_is_explained_and_saves_nothing(site, api, agent, step, sent, problem):
    before, valid = stored(api, agent), {"name": "New", "time_zone": "UTC", "narrowing": "all"}
    assert problem in site.post(f"/agents/{agent}{step}", data=valid | sent).text
    assert stored(api, agent) == before


def test_a_pasted_key_is_not_kept_when_the_agent_is_refused(site, api, agent, model):
    sent = {"name": "A", "model_provider": "openai", "model_name": "m", "model_key": "sk-0123456"}
    sent |= {"model_connection_id": "new", "model_base_url": model.url}
    answer = site.post(f"/agents/{agent}", data=sent | {"description": "x" * 10_001})
    assert "at most 10000 characters" in answer.text
    assert "sk-0123456" not in answer.text
    assert data(api.get("/connections")) == []


@pytest.mark.parametrize("features", [[], [Feature.DYNAMIC_TOOLS], [Feature.IVR_CALL_TRANSFER]])
def test_the_third_step_shows_what_the_features_allow(tenant, site, api, features):
    agent = api.add_agent(customerUID=tenant.add_customer(features=features).id)
    assert ("Tools &amp; Transfers" in site.get(f"/agents/{agent}").text) == bool(features)
    step = site.get(f"/agents/{agent}/tools")
    assert step.status_code == (200 if features else 403)
    assert ("Link from Library" in step.text) == (Feature.DYNAMIC_TOOLS in features)
    assert ("Add target" in step.text) == (Feature.IVR_CALL_TRANSFER in features)


def test_markup_stays_text(site, api, endpoint):
    texts = dict.fromkeys(("name", "description", "instructions", "voice"), f"</textarea>{MARKUP}")
    transfers = [{"name": MARKUP, "number": "1", "when": MARKUP}]
    agent = api.add_agent(**texts, variables={MARKUP: MARKUP}, transfers=transfers)
    api.add_tool(endpoint.url, toolName="spare", toolDescription=MARKUP)
    api.add_tool(endpoint.url, agent, toolDescription=MARKUP, displayName=MARKUP)
    data(api.post(f"/agents/{agent}/versions"))
    data(api.patch(f"/agents/{agent}", json={"instructions": MARKUP}))
    data(api.put(f"/agents/{agent}/runners/a", json={"state": 1, "summary": MARKUP}))
    steps = ("", "/voice", "/tools", "/tools/library", "/connect", "/versions", "/runners")
    for path in ("/agents", "/playground", *(f"/agents/{agent}{step}" for step in steps)):
        text = site.get(path).text
        assert "&lt;img" in text, path
        assert "<img src=x" not in text, path


@pytest.mark.parametrize(
    ("path", "rows"),
    [
        ("/agents", ["agent"]),
        ("/agents/{}", ["runner"]),
        ("/agents/{}/voice", ["inline"]),
        ("/agents/{}/tools", ["linked", "inline"]),
        ("/agents/{}/tools/library", ["spare"]),
        ("/agents/{}/connect", ["inline", "key"]),
        ("/agents/{}/versions", ["inline", "version"]),
        ("/playground?agent={}", ["agent", "version"]),
    ],
)
def test_query_counts_dont_grow_with_rows(tenant, api, agent, path, rows):
    makers = {
        "agent": lambda _: api.add_agent(),
        "linked": lambda name: api.add_tool("", agent, toolName=name, kind="local"),
        "spare": lambda name: api.add_tool("", toolName=name, kind="local"),
        "inline": lambda name: api.add_tool("", agentId=agent, toolName=name, kind="local"),
        "version": lambda _: data(api.post(f"/agents/{agent}/versions")),
        "runner": lambda name: data(api.put(f"/agents/{agent}/runners/{name}", json={"state": 1})),
        "key": lambda _: tenant.key(agent_id=agent, customer_id=tenant.customer.id),
    }

    def add_row(number):
        for kind in rows:
            makers[kind](f"{kind}_{number}")

    assert_queries_dont_grow(tenant.admin, path.format(agent), add_row)
