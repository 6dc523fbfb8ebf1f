"""A tool is never taken for a read unless someone said so of the method that it has."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import expect_toast
from tests.support.tenants import data
from tests.support.wizard import BASICS, Wizard, confirm, edit, jump, press, second_click


@pytest.mark.parametrize(
    ("stored", "changes", "effect"),
    [
        ({"effect": "write"}, {"method": "GET"}, "write"),
        ({"method": "PUT", "effect": "idempotent_write"}, {"method": "GET"}, "idempotent_write"),
        ({"method": "PUT", "effect": "idempotent_write"}, {"method": "POST"}, "write"),
        ({"effect": "read"}, {"method": "delete"}, "write"),
        ({"method": "GET"}, {"method": "put", "effect": "read"}, "write"),
        ({"method": "GET"}, {"method": "POST", "effect": "read"}, "read"),
        ({"kind": "webhook", "method": "GET"}, {"kind": "function"}, "write"),
        ({"effect": "read"}, {"method": "post", "path": "/search"}, "read"),
        ({"effect": "write"}, {"method": "GET", "effect": "read"}, "read"),
    ],
)
def test_an_effect_never_weakens_by_itself(api, endpoint, stored, changes, effect):
    tool = api.add_tool(endpoint.url, **stored)
    assert data(api.patch(f"/shared-tools/{tool['toolId']}", json=changes))["effect"] == effect


@pytest.mark.parametrize(
    ("is_pasted", "method", "is_asked"),
    [(True, "DELETE", True), (True, "POST", True), (False, "PUT", True), (False, "POST", False)],
)
def test_a_new_tool_is_asked_again_when_its_method_changes(
    site, endpoint, is_pasted, method, is_asked
):
    wizard = Wizard(site)
    wizard.post("basics", {"curl": f"curl {endpoint.url}/a"} if is_pasted else BASICS)
    wizard.post("endpoint", {"url": f"{endpoint.url}/a", "method": method})
    assert (f"It is now a {method}" in wizard.get("verify").text) == is_asked
    wizard.post("basics", {"effect": "read"})
    verify = wizard.get("verify").text
    assert "Test Endpoint" in verify
    assert ("Send a real request?" in verify) == (method != "POST")


@pytest.mark.parametrize(
    ("stored", "methods", "effect"),
    [
        ({"effect": "write"}, ["GET"], "write"),
        ({"effect": "read"}, ["DELETE"], "write"),
        ({"method": "GET"}, ["POST"], "write"),
        ({"method": "GET"}, ["DELETE", "GET"], "read"),
    ],
)
def test_an_edit_of_the_method_leaves_a_safe_effect(site, api, endpoint, stored, methods, effect):
    tool = api.add_tool(endpoint.url, **stored)
    wizard = Wizard(site, f"/tools/edit/client?id={tool['toolId']}")
    for method in methods:
        wizard.post("endpoint", {"method": method, "autosave": 1})
    assert wizard.save("save:untested")
    assert data(api.get(f"/shared-tools/{tool['toolId']}"))["effect"] == effect


def test_a_double_click_on_send_it_presses_nothing_under_the_dialog(page, api, endpoint):
    tool = api.add_tool(endpoint.url)
    edit(page, tool)
    page.get_by_label("Description").fill("Edited")
    jump(page, "Verify & Save")
    press(page, "Test Endpoint")
    confirm(page)
    expect(page.locator("#result")).to_contain_text("The test passed")
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request))
    second_click(page, page.get_by_role("button", name="Save changes"))
    page.reload()
    assert not sent
    press(page, "Save changes")
    expect_toast(page, "book saved")
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize("method", ["POST", "DELETE"])
def test_a_tool_that_is_read_and_sent_back_with_a_new_method_is_a_write(api, endpoint, method):
    tool = api.add_tool(endpoint.url, method="GET")
    route = f"/shared-tools/{tool['toolId']}"
    assert data(api.put(route, json={**tool, "method": method}))["effect"] == "write"


@pytest.mark.parametrize("steps", ["choose paste", "paste choose", "both", "choose type"])
def test_a_get_that_was_chosen_as_a_read_is_asked_again_as_a_post(site, endpoint, steps):
    wizard, url = Wizard(site), f"{endpoint.url}/a"
    posts = {
        "choose": ("basics", BASICS),
        "paste": ("basics", {"curl": f"curl {url}"}),
        "both": ("basics", {**BASICS, "curl": f"curl {url}"}),
        "type": ("endpoint", {"url": url, "method": "GET"}),
    }
    for step in steps.split():
        wizard.post(*posts[step])
    wizard.post("endpoint", {"url": url, "method": "POST"})
    assert "It is now a POST" in wizard.get("verify").text
