"""The pages of logs, as a person uses them."""

import re
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from tests.support.browser import MARKUP, expect_toast
from tests.support.log_rows import add_logs
from tests.support.tenants import schema

NAME = schema(name="string", pin="string")


def test_a_call_appears_with_its_names_and_badge_and_expands(page, api, agent, endpoint):
    auth = {"type": "bearer", "token": "a-secret-token"}
    api.add_tool(endpoint.url, agent, parameterSchema=NAME, auth=auth)
    endpoint.reply({"room": 12})
    log_id = api.invoke(agent, {"name": "Ada"})["logId"]
    page.goto("/logs")
    expect(page.locator(".tabs [aria-current]")).to_have_text("Client Tool Logs")
    row = page.locator(".call")
    for text in ("Succeeded", "book", "Shared", "Front desk"):
        expect(row.locator("summary")).to_contain_text(text)
    row.locator("summary").press("Enter")
    headings = ["Arguments", "Request", "Attempts", "Response", "What the model got"]
    expect(row.locator("h3")).to_contain_text(headings)
    for text in ('"Ada"', f"POST {endpoint.url}", "Bearer [redacted]", "Masked", '"room": 12'):
        expect(row).to_contain_text(text)
    assert page.url.endswith(f"/logs?log={log_id}")
    page.reload()
    expect(page.get_by_role("button", name="Copy as cURL")).to_be_visible()
    assert "a-secret-token" not in page.content()


def add_calls_around_today(tenant, agent, zone):
    today = datetime.now(ZoneInfo(zone)).date()
    midnight = datetime.combine(today, time.min, ZoneInfo(zone)).astimezone(UTC)
    for name, seconds in {"before": -1, "first": 0, "last": 86_399, "after": 86_400}.items():
        add_logs(tenant, agent, at=midnight + timedelta(seconds=seconds), tool_name=name)
    return today


def test_today_to_today_finds_the_viewers_today(open_page, tenant, agent):
    today = add_calls_around_today(tenant, agent, "Asia/Singapore")
    page = open_page(tenant.admin, timezone_id="Asia/Singapore")
    page.goto("/logs")
    page.get_by_label("Period").select_option("Between dates")
    page.get_by_label("From").fill(str(today))
    page.get_by_label("To", exact=True).fill(str(today))
    expect(page.locator(".call .title")).to_have_text(["last", "first"])
    assert page.url.endswith(f"from={today}&to={today}")


def test_a_link_with_dates_finds_the_same_west_of_greenwich(site, tenant, agent):
    today = add_calls_around_today(tenant, agent, "Etc/GMT+8")
    site.cookies["timezone"] = "Etc/GMT+8"
    shown = site.get(f"/logs?from={today}&to={today}").text
    assert re.findall('class="title truncate" title="(.*?)"', shown) == ["last", "first"]


def test_live_refresh_adds_calls_and_leaves_an_open_row_alone(
    open_page, tenant, api, agent, endpoint
):
    page = open_page(tenant.admin, timezone_id="UTC")
    api.add_tool(endpoint.url, agent)
    first = page.locator(f"#{api.invoke(agent)['logId']}")
    page.clock.install()
    page.goto("/logs")
    first.locator("summary").click()
    first.get_by_role("button", name="Copy as cURL").focus()
    api.invoke(agent)
    page.clock.fast_forward(5000)
    expect(page.locator(".call")).to_have_count(2)
    expect(page.locator(".call").last.get_by_role("button", name="Copy as cURL")).to_be_focused()
    page.locator(".call summary").first.click()
    expect(page.get_by_role("button", name="Copy as cURL")).to_have_count(2)


def test_a_held_call_is_approved_from_needs_attention(page, api, agent, endpoint):
    fields = {"requiresConfirmation": True, "sensitiveParams": ["pin"]}
    api.add_tool(endpoint.url, agent, parameterSchema=NAME, **fields)
    held = api.invoke(agent, {"name": "Ada", "pin": "pin-4821"}, conversationId="c1")
    page.goto("/")
    page.get_by_role("link", name="1 call waits").click()
    expect(page.locator("article")).to_contain_text("Ada")
    assert "pin-4821" not in page.content()
    assert not endpoint.requests
    page.get_by_role("button", name="Approve").click()
    expect_toast(page, "Approved: book succeeded")
    expect(page.get_by_text("Nothing needs attention")).to_be_visible()
    assert [sent.json() for sent in endpoint.requests] == [{"name": "Ada", "pin": "pin-4821"}]
    assert api.log(held)["outcome"] == "succeeded"


def test_a_write_is_resent_as_a_test_only_once_confirmed(page, api, agent, endpoint):
    api.add_tool(endpoint.url, agent, parameterSchema=NAME)
    page.goto(f"/logs?q={api.invoke(agent, {'name': 'Ada'})['logId']}")
    page.get_by_role("button", name="Resend").click()
    expect(page.get_by_role("dialog")).to_contain_text("a second time")
    assert len(endpoint.requests) == 1
    page.get_by_role("button", name="Send again").click()
    expect(page.locator(".call[open] summary")).to_contain_text("Test")
    assert [sent.json() for sent in endpoint.requests] == [{"name": "Ada"}] * 2


def test_markup_stays_text(page, api, endpoint):
    agent = api.add_agent(name=MARKUP)
    fields = {"parameterSchema": NAME, "displayName": MARKUP, "toolDescription": MARKUP}
    tool = api.add_tool(endpoint.url, agent, **fields)["toolId"]
    endpoint.reply(status=502, body=MARKUP)
    log_id = api.invoke(agent, {"name": MARKUP}, conversationId=MARKUP, callId=MARKUP)["logId"]
    api.invoke(agent, toolName=MARKUP)
    page.goto(f"/logs?q={log_id}")
    expect(page.locator("main")).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)
    paths = ("/", f"/logs?q={MARKUP}", "/logs/attention", "/logs/audit", f"/tools/{tool}")
    for path in (*paths, f"/logs/figures?agentId={agent}"):
        text = page.request.get(path).text()
        assert ("&lt;img" in text, "<img src=x" in text) == (True, False), path


def test_an_unknown_write_is_sent_again_only_once_confirmed(page, api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    endpoint.reply(status=504)
    page.goto(f"/logs?q={api.invoke(agent)['logId']}")
    endpoint.reply()
    page.get_by_role("link", name="Decide on it").click()
    page.get_by_role("button", name="Send again").click()
    assert len(endpoint.requests) == 1
    page.get_by_role("dialog").get_by_role("button", name="Send again").click()
    expect_toast(page, "Sent again: book succeeded")
    assert len(endpoint.requests) == 2


def test_an_agents_stats_change_period_in_place(page, tenant, agent):
    add_logs(tenant, agent, 3, at=datetime.now(UTC) - timedelta(3))
    page.goto(f"/logs/figures?agentId={agent}")
    expect(page.get_by_text("No calls in the last 24 hours")).to_be_visible()
    page.get_by_role("link", name="7 days").press("Enter")
    expect(page.locator(".by-tool td")).to_have_text(["book", "3", "100%", "100 ms", "100 ms"])
    expect(page.get_by_role("link", name="7 days")).to_be_focused()
