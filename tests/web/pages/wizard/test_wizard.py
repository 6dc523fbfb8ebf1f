import re

from playwright.sync_api import expect

from oktivo.accounts.models import AuditEntry
from tests.support.browser import MARKUP, expect_toast
from tests.support.tenants import data, schema
from tests.support.wizard import (
    confirm,
    edit,
    expect_step,
    fill_basics,
    go_on,
    jump,
    press,
    save_edit,
)

KEY = "sk-live-0123456789abcdef"


def read(api, tool):
    return data(api.get(f"/shared-tools/{tool['toolId']}"))


def test_a_client_tool_is_created_tested_saved_reopened_edited_and_deleted(
    page, api, agent, endpoint
):
    endpoint.reply({"order": {"status": MARKUP, "cost": 12}})
    page.goto("/tools")
    page.get_by_text("Add client tool").click()
    fill_basics(page, "Look up order", description=MARKUP)
    go_on(page, "Endpoint")
    page.get_by_label("URL").fill(f"{endpoint.url}/orders/{{{{order_id}}}}?api_key={KEY}")
    go_on(page, "Request Body")
    expect_toast(page, "Moved to Auth")
    press(page, "Next")
    expect(page.get_by_text("Describe order_id")).to_be_visible()
    expect(page.get_by_label("Parameter Description")).to_be_focused()
    page.get_by_label("Parameter Description").fill("The order's number")
    go_on(page, "Auth & Settings")
    expect(page.get_by_role("button", name="Replace")).to_be_visible()
    assert KEY not in page.content()
    go_on(page, "Agents")
    page.get_by_label("Front desk").check()
    go_on(page, "Verify & Create")

    press(page, "Save tool")
    expect_toast(page, "Please verify the endpoint before saving")
    page.get_by_label("order_id").fill("A7")
    page.get_by_label("order_id").press("Enter")
    page.get_by_role("button", name="order.status").click()
    expect(page.locator(".reply-fields [aria-pressed=true]")).to_contain_text(MARKUP)
    assert KEY not in page.content()
    press(page, "Save tool")
    row = page.get_by_role("row", name="look_up_order")
    expect(row).to_contain_text(MARKUP)
    expect(row).to_contain_text("Front desk")
    expect(row).not_to_contain_text("Untested")
    assert api.invoke(agent, {"order_id": "B8"}, "look_up_order")["result"] == {"status": MARKUP}

    page.get_by_label("Edit look_up_order").click()
    page.get_by_label("Description").fill("Finds any order")
    save_edit(page)
    expect(row).to_contain_text("Finds any order")
    expect(row).to_contain_text("Succeeded")
    assert api.invoke(agent, {"order_id": "C9"}, "look_up_order")["success"]
    sent = [request.target for request in endpoint.requests]
    assert sent == [f"/orders/{order}?api_key={KEY}" for order in ("A7", "B8", "C9")]

    page.get_by_label("Actions for look_up_order").click()
    press(page, "Delete")
    expect(page.locator("#confirm")).to_contain_text("Front desk will lose it")
    confirm(page)
    expect(page.get_by_text("No tools yet")).to_be_visible()


def test_a_webhook_says_why_its_test_failed_and_keeps_the_input(page, api, endpoint):
    endpoint.reply({"message": f"taken {MARKUP}"}, status=409)
    page.goto("/tools/new/webhook")
    fill_basics(page, MARKUP + "é", "it changes something")
    press(page, "Next")
    expect(page.locator("#step")).to_contain_text("Use snake_case")
    expect(page.get_by_label("Name", exact=True)).to_have_value(MARKUP + "é")
    page.get_by_label("Name", exact=True).fill("book")
    go_on(page, "Endpoint")
    page.get_by_label("URL").fill(f"{endpoint.url}/hook")
    go_on(page, "Parameters")
    press(page, "Add parameter")
    page.get_by_label("Parameter Name").fill("seats")
    page.get_by_label("Parameter Type").select_option("Whole number")
    page.get_by_label("Parameter Description").fill(MARKUP)
    expect(page.locator("#preview")).to_contain_text("onerror")
    page.reload()
    expect(page.get_by_label("Parameter Description")).to_have_value(MARKUP)
    go_on(page, "Auth & Settings")
    page.get_by_label("Bearer token").check()
    page.get_by_label("Token or key").fill(KEY)
    page.get_by_text("Timeout, retries and limits").click()
    with page.expect_response(re.compile("step=settings")):
        page.get_by_label("Retry when it fails").check()
    page.get_by_label("Ask a person").check()
    go_on(page, "Agents")
    press(page, "Next")
    confirm(page)
    page.get_by_label("seats").fill("4")
    press(page, "Test Endpoint")
    expect(page.locator("#confirm")).to_contain_text("the test is real")
    assert not endpoint.requests
    confirm(page)
    expect(page.locator("#result")).to_contain_text("HTTP 409")
    page.reload()
    expect(page.locator("#result")).to_contain_text("taken <img")
    expect(page.get_by_label("seats")).to_have_value("4")

    endpoint.reply()
    press(page, "Test Endpoint")
    confirm(page)
    expect(page.locator("#result")).to_contain_text("The test passed")
    press(page, "Save tool")
    expect(page.get_by_role("row", name="book")).to_contain_text("No agents")
    assert endpoint.requests[-1].json()["input"] == {"seats": 4}
    assert endpoint.requests[-1].headers["Authorization"] == f"Bearer {KEY}"
    [saved] = data(api.get("/shared-tools"))
    settings = [saved[name] for name in ("kind", "maxRetries", "requiresConfirmation")]
    assert settings == ["webhook", 2, True]


def test_agents_are_ticked_on_reopening_and_unticking_all_warns_then_detaches(
    page, api, agent, endpoint
):
    api.add_agent(name=MARKUP)
    tool = api.add_tool(endpoint.url, agent)
    edit(page, tool)
    jump(page, "Agents")
    expect(page.get_by_label(MARKUP)).not_to_be_checked()
    expect(page.get_by_label("Front desk")).to_be_checked()
    page.get_by_label("Front desk").uncheck()
    jump(page, "Verify & Save")
    press(page, "Save changes")
    expect_step(page, "Agents")
    press(page, "Next")
    expect(page.locator("#confirm")).to_contain_text("away from every agent")
    confirm(page)
    press(page, "Save changes")
    page.wait_for_url("**/tools")
    assert data(api.get(f"/agents/{agent}/linked-tools")) == []


def test_a_pasted_curl_becomes_an_inline_tool_saved_untested(page, api, agent, endpoint, tenant):
    page.goto(f"/tools/new/client?agent={agent}&inline=1")
    page.get_by_label("cURL command").fill("curl -d @secrets.json " + endpoint.url)
    press(page, "Import")
    expect(page.get_by_role("alert")).to_contain_text("file")
    expect(page.get_by_label("cURL command")).to_have_value(re.compile("secrets.json"))
    page.get_by_label("cURL command").fill(
        f"curl {endpoint.url}/v1 -H 'Authorization: Bearer {KEY}' --json '{{\"seats\": 2}}'"
    )
    page.get_by_label("cURL command").dispatch_event("paste")
    expect(page.get_by_text("Moved to auth")).to_be_visible()
    assert KEY not in page.content()
    press(page, "Next")
    expect(page.get_by_text("Say whether it changes anything")).to_be_visible()
    fill_basics(page, "book", "it changes something")
    jump(page, "Request Body")
    page.get_by_title("Make seats a parameter").click()
    page.get_by_label("Parameter Name").fill("guests")
    go_on(page, "Auth & Settings")
    go_on(page, "Verify & Create")
    expect(page.get_by_label("guests")).to_have_value("2")
    press(page, "Save untested")
    confirm(page)
    page.wait_for_url(f"**/agents/{agent}/tools")

    assert api.invoke(agent, {"guests": 5})["success"]
    [sent] = endpoint.requests
    assert (sent.json(), sent.headers["Authorization"]) == ({"seats": 5}, f"Bearer {KEY}")
    trail = AuditEntry.unscoped.filter(organization=tenant.organization)
    assert trail.filter(action="tool.saved_untested", actor_id=tenant.admin.id).exists()
    page.goto("/tools")
    expect(page.get_by_role("row", name="book")).to_contain_text("Untested")


def test_walking_through_a_tool_from_the_api_changes_only_what_was_edited(page, api, endpoint):
    parameters = schema(
        "size",
        "who",
        who={"$ref": "#/$defs/person"},
        size={"type": ["integer", "null"], "enum": [1, 10**22, None], "description": "a\nb"},
        tag={"type": "string", "enum": ["a, b", ""], "pattern": "^a"},
    )
    tool = api.add_tool(
        f"{endpoint.url}/v1/",
        path="orders?x=%2B",
        toolDescription="One\r\ntwo",
        parameterSchema={**parameters, "$defs": {"person": schema(name="string")}},
        bodyType="raw",
        bodyTemplate="\n{{who}}\r\n{{size}}\r{{tag}} ",
        query=[{"key": "q", "value": " a\nb", "style": "pipe", "enabled": False}],
        headers=[{"key": "X-Sign", "value": "{{secrets.sign}}"}],
        auth={"type": "basic", "username": "ana", "password": KEY, "secrets": {"sign": KEY}},
        fixedParams={"n": 10**22},
        timeoutMs=1234,
        messages={"start": "Wait\nplease"},
        responseFields={"ok": "ok"},
        mockResponse="",
    )
    edit(page, tool)
    go_on(page, "Endpoint")
    go_on(page, "Request Body")
    press(page, "JSON")
    editor = page.get_by_label("Parameters as JSON Schema")
    written = editor.input_value()
    editor.fill(written[:-1])
    press(page, "Builder")
    expect(page.locator(".errorlist")).to_contain_text("Not valid JSON")
    editor.fill(written)
    press(page, "Builder")
    page.get_by_label("Parameter Description").last.fill("A label")
    go_on(page, "Auth & Settings")
    assert KEY not in page.content()
    save_edit(page)
    saved = read(api, tool)
    tool["parameterSchema"]["properties"]["tag"]["description"] = "A label"
    assert saved == {**tool, "revision": 2, "updatedAt": saved["updatedAt"]}


def test_an_edit_is_checked_against_past_calls_and_never_overwrites_another(
    page, api, agent, endpoint
):
    tool = api.add_tool(endpoint.url, agent, parameterSchema=schema(note="string"))
    api.invoke(agent)
    data(api.post(f"/agents/{agent}/versions"))
    data(api.patch(f"/agents/{agent}", json={"liveVersion": 1}))
    edit(page, tool)
    jump(page, "Request Body")
    page.get_by_label("Parameter Needed").select_option("Required")
    jump(page, "Verify & Save")
    expect(page.locator("#edit-check")).to_contain_text("1 would now be refused")
    expect(page.get_by_text("This edit won't reach Front desk")).to_be_visible()

    data(api.patch(f"/shared-tools/{tool['toolId']}", json={"toolDescription": "Theirs"}))
    press(page, "Save untested")
    confirm(page)
    expect_toast(page, "Someone else has changed this tool")
    press(page, "Combine with my changes")
    expect_toast(page, "Their changes are now in your draft")
    press(page, "Save untested")
    confirm(page)
    page.wait_for_url("**/tools")
    saved = read(api, tool)
    assert (saved["toolDescription"], saved["parameterSchema"]["required"]) == ("Theirs", ["note"])


def test_a_badge_inserts_a_variable_and_back_loses_nothing(page, api):
    api.add_agent(variables={"clinic": "north"})
    page.goto("/tools/new/client")
    jump(page, "Endpoint")
    page.get_by_label("URL").fill("api.example.com/")
    press(page, "{{clinic}}")
    expect(page.locator("#preview")).to_contain_text("https://api.example.com/~clinic~")
    go_on(page, "Request Body")
    press(page, "Add parameter")
    page.get_by_label("Parameter Name").fill("day")
    expect(page.get_by_label("Body", exact=True)).to_be_hidden()
    page.get_by_text("Body format and template").click()
    press(page, "{{day}}")
    expect(page.get_by_label("Body", exact=True)).to_have_value("{{day}}")
    page.go_back()
    expect(page.get_by_label("URL")).to_have_value("https://api.example.com/{{clinic}}")


def test_two_tabs_on_one_draft_keep_each_others_changes(page, api, endpoint):
    tool = api.add_tool(endpoint.url)
    edit(page, tool)
    other = page.context.new_page()
    other.goto(page.url)
    other.get_by_label("Description").fill("From the other tab")
    expect(other.locator("#preview")).to_contain_text("From the other tab")
    page.get_by_label("Name", exact=True).fill("renamed")
    save_edit(page)
    saved = read(api, tool)
    assert (saved["toolName"], saved["toolDescription"]) == ("renamed", "From the other tab")
