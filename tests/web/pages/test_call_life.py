"""A call's start and slow tools, in the pages."""

from playwright.sync_api import expect

from tests.support.tenants import data, schema
from tests.support.tools import route
from tests.support.wizard import edit, jump, save_edit


def test_a_hidden_look_up_is_chosen_for_the_start(page, api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, toolName="find_caller", method="GET")
    api.add_tool(endpoint.url, agent)
    edit(page, tool)
    jump(page, "Auth & Settings")
    for section in ("Timeout, retries and limits", "Status and parent"):
        page.get_by_text(section).click()
    page.get_by_label("Hide it from the model").check()
    page.get_by_label("Carry on in the background").fill("2.5")
    page.get_by_label("Timeout in seconds").fill("120")
    save_edit(page)
    saved = data(api.get(route(tool)))
    assert (saved["hidden"], saved["answerAfterMs"], saved["timeoutMs"]) == (True, 2500, 120_000)

    page.goto(f"/agents/{agent}/voice")
    choices = page.get_by_role("group", name="Look up before the greeting").get_by_role("checkbox")
    choices.check()
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    assert data(api.get(f"/agents/{agent}"))["onStart"] == ["find_caller"]


def test_a_write_is_refused_for_the_start(api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    refused = api.patch(f"/agents/{agent}", json={"onStart": ["book"]})
    assert "it makes changes" in refused.json()["errors"]["onStart"][0]


def test_a_failed_background_write_is_marked_as_handled(site, api, agent, endpoint):
    endpoint.reply(status=409, delay=0.05)
    api.add_tool(endpoint.url, agent, answerAfterMs=0, parameterSchema=schema(slot="string"))
    log_id = api.invoke(agent, {"slot": "S7"})["logId"]
    api.get(f"/agents/{agent}/calls/{log_id}?wait=25")
    assert "Mark as handled" in site.get("/logs/attention").text
    site.post(f"/logs/{log_id}/settle", data={"decision": "handled"})
    assert "Nothing needs attention" in site.get("/logs/attention").text
