"""A read-back in the wizard, the playground and the log."""

from playwright.sync_api import expect

from tests.support.tenants import data, schema
from tests.support.wizard import edit, jump, press, save_edit

START = {"type": "string", "x-type": "datetime"}
LINE = "{{start}} for {{name}}. Shall I book it?"
ARGUMENTS = {"start": "2031-06-11T15:30", "name": "Ada"}


def test_the_wizard_proposes_a_line_and_previews_it_as_it_is_said(page, api, agent, endpoint):
    fields = {"start": START, "first_name": "string", "slot_id": "string", "pin": "string"}
    parameters = schema(*fields, **fields, note="string")
    tool = api.add_tool(endpoint.url, agent, parameterSchema=parameters)
    edit(page, tool)
    jump(page, "Auth & Settings")
    press(page, "Suggest a line")
    line = page.get_by_label("Read it back to the caller first")
    proposed = "Just to check: start {{start}}, first name {{first_name}}. Shall I go ahead?"
    expect(line).to_have_value(proposed)
    expect(page.locator("#read-back")).to_contain_text("start Wednesday, June 11")

    line.fill("{{start|plus:30m}} for {{first_name}}?")
    expect(page.locator("#read-back")).to_contain_text("4:00 PM for [first name]?")
    save_edit(page)
    saved = data(api.get(f"/shared-tools/{tool['toolId']}"))
    assert saved["readBack"] == "{{start|plus:30m}} for {{first_name}}?"


def test_the_playground_takes_the_callers_answer(page, api, agent, endpoint):
    parameters = schema("name", name="string")
    api.add_tool(endpoint.url, agent, parameterSchema=parameters, readBack="Book for {{name}}?")
    page.goto(f"/playground?agent={agent}")
    page.locator("#arguments").get_by_label("name").fill("Ada")
    press(page, "Call tool")
    for count, answer in enumerate(["No, wait", "Yes"], 1):
        expect(page.locator(".call .badge")).to_have_text(["Read back"] * count)
        expect(page.locator(".call .said")).to_have_text(["Book for Ada?"])
        assert not endpoint.requests
        page.get_by_label("The caller's answer").fill(answer)
        press(page, "Answer")
    expect(page.locator(".call .badge")).to_have_text(["Succeeded", "Read back", "Read back"])
    assert [each.json() for each in endpoint.requests] == [{"name": "Ada"}]


def test_the_log_shows_a_read_back_and_resend_skips_it(site, api, agent, endpoint):
    parameters = schema(start=START, name="string")
    api.add_tool(endpoint.url, agent, parameterSchema=parameters, readBack=LINE)
    log_id = api.invoke(agent, ARGUMENTS, conversationId="c", turn=1)["logId"]
    shown = site.get(f"/logs?log={log_id}").text
    assert ">Read back<" in shown
    assert "for Ada. Shall I book it?”" in shown
    assert "Decide on it" not in shown
    assert log_id not in site.get("/logs/attention").text

    resent = site.post(f"/logs/{log_id}/resend")
    assert "succeeded. A test skips the read-back" in site.get(resent.headers["location"]).text
    assert len(endpoint.requests) == 1


def test_the_preview_shows_the_form_in_which_a_phone_number_is_sent(page, api, endpoint):
    parameters = schema(phone={"type": "string", "x-type": "phone"})
    edit(page, api.add_tool(endpoint.url, parameterSchema=parameters))
    expect(page.get_by_role("complementary", name="Preview")).to_contain_text('"+14155550100"')
