"""Nothing typed is lost, and the browser's storage holds none of it in the clear."""

from playwright.sync_api import expect

from tests.support.browser import session_of
from tests.support.wizard import BASICS, Wizard

STORED = "JSON.stringify([{...sessionStorage}, {...localStorage}])"


def test_a_typed_curl_command_survives_a_reload_until_it_is_imported(page):
    command = "curl https://api.example.com/orders -H 'Authorization: Bearer sk-very-secret'"
    page.goto("/tools/new/client")
    page.get_by_label("cURL command").fill(command)
    page.wait_for_function("() => sessionStorage.length")
    page.reload()
    expect(page.get_by_label("cURL command")).to_have_value(command)
    assert "sk-very-secret" not in page.evaluate(STORED)
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_text("Replace it with another")).to_be_visible()
    assert "curl:" not in page.evaluate(STORED)


def test_text_typed_while_the_server_is_out_of_reach_survives_a_reload(open_page, tenant):
    page = open_page(tenant.admin, refusals=[503])
    page.goto("/tools/new/client")
    # The beacon that leaving sends is turned away too.
    page.route("**/tools/**", lambda route: route.fulfill(status=503))
    page.get_by_label("Description").fill("Typed on a train")
    expect(page.locator("#unsent")).to_contain_text("kept in this tab")
    assert "train" not in page.evaluate(STORED)
    page.evaluate("navigator.sendBeacon = () => false; 0")
    page.unroute("**/tools/**")
    page.reload()
    expect(page.get_by_label("Description")).to_have_value("Typed on a train")


def test_text_typed_while_signed_out_is_back_after_signing_in(page, tenant):
    page.goto("/tools/new/client")
    draft_url = page.url
    page.context.clear_cookies(name="sessionid")
    page.get_by_label("Description").fill("Typed after lunch")
    page.get_by_role("link", name="Sign in again").click()
    page.wait_for_url(lambda url: "/login?" in url)
    session = {"name": "sessionid", "value": session_of(tenant.admin), "url": tenant.server.url}
    page.context.add_cookies([session])
    page.goto(draft_url)
    expect(page.get_by_label("Description")).to_have_value("Typed after lunch")


def test_every_draft_is_listed_and_edit_mentions_an_unsaved_one(site, api, endpoint):
    address = f"/tools/edit/client?id={api.add_tool(endpoint.url)['toolId']}"
    first = Wizard(site, address)
    assert "unsaved edit" not in first.get("basics").text
    first.post("basics", {"toolDescription": "Changed"})
    for number in range(4):
        Wizard(site).post("basics", {**BASICS, "toolName": f"find_{number}"})
    assert "You have an unsaved edit" in Wizard(site, address).get("basics").text
    assert site.get("/tools").text.count(">Continue</a>") == 5
