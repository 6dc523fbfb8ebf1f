"""What support does with a caller on the phone: find them, read what happened, and erase them."""

import csv
import html
import io
import re
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from logs_app.search import ROWS_PER_STEP
from logs_app.stats import read_stats, split_period
from oktivo.jobs.models import Job
from tests.support.browser import MARKUP, Site, expect_toast
from tests.support.endpoint import Endpoint
from tests.support.log_rows import add_logs
from tests.support.servers import mail, wait_for
from tests.support.tenants import data, schema

ADA = {"variables": {"caller_number": "+14155550100"}}


def words(response):
    assert response.status_code == 200
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", response.text)).split())


def listed(site, **query):
    """The list's calls, which its count and its export must agree with."""
    page = site.get("/logs", params=query)
    shown = re.findall('<details id="(log_[0-9a-f]+)"', page.text)
    export = site.get("/logs/export", params=query).content.decode("utf-8-sig")
    assert [row["logId"] for row in csv.DictReader(io.StringIO(export))] == shown
    assert not shown or f" {len(shown)} call" in words(page)
    return shown


def test_a_caller_is_found_read_about_and_erased(page, api, agent, endpoint):
    api.add_tool(endpoint.url, agent, kind="webhook", parameterSchema=schema(guestName="string"))
    endpoint.reply(status=403)
    api.invoke(agent, {"guestName": MARKUP}, conversationId="c", **ADA)
    page.goto("/logs")
    page.get_by_role("searchbox").fill("555 0100")
    page.locator(".call > summary").click()
    page.get_by_role("link", name="Open the conversation").click()
    expect(page.get_by_label("Who called")).to_contain_text("+14155550100")
    expect(page.locator(".story")).to_contain_text(f"with guest name “{MARKUP}”")
    expect(page.locator(".story")).to_contain_text("Check the tool's credential")
    page.get_by_role("button", name="Erase this caller").click()
    page.get_by_role("button", name="Erase the caller").click()
    expect_toast(page, "Erased 1 call and 1 conversation")
    page.goto("/logs/audit")
    expect(page.locator(".audit")).to_contain_text("erased a caller")
    expect(page.locator(".audit")).not_to_contain_text("5550100")


def test_a_viewer_reads_a_conversation_but_cant_erase_it(tenant, site, api, agent, endpoint):
    api.add_tool(endpoint.url, agent, requiresConfirmation=True)
    log_id = api.invoke(agent, conversationId="c", **ADA)["logId"]
    with Site(tenant.server, tenant.add_user("viewer")) as viewer:
        story = words(viewer.get(f"/logs/{log_id}/conversation"))
        assert ("Waiting for approval" in story, "Erase" in story) == (True, False)
        assert viewer.post(f"/logs/{log_id}/erase", data={"what": "caller"}).status_code == 403
    card = "Customer Harbour Clinic Agent Front desk Caller +14155550100"
    assert card in words(site.get("/logs/attention"))


def test_24_hours_are_24_hours_in_lists_and_figures(site, tenant, agent):
    def add(minutes, **columns):
        return add_logs(tenant, agent, at=datetime.now(UTC) - timedelta(0, minutes * 60), **columns)

    inside, test = add(24 * 60 - 2), add(5, source="test")
    add(24 * 60 + 1)
    assert listed(site, period="24h") == test + inside
    assert listed(site, period="24h", counted=1) == inside
    assert read_stats(tenant.actor, split_period(1, UTC)).total.calls == 1


def test_a_long_list_is_counted_on_every_page(site, tenant, agent):
    calls = add_logs(tenant, agent, 60)
    add_logs(tenant, agent, 3, outcome="failed")
    assert " 63 calls" in words(site.get("/logs"))
    older = site.get("/logs", params={"outcome": "succeeded", "after": sorted(calls)[10]})
    assert " 60 calls" in words(older)
    assert "At least" not in words(older)
    add_logs(tenant, agent, ROWS_PER_STEP)
    assert f"At least {ROWS_PER_STEP:,} calls" in words(site.get("/logs"))


def test_a_conversation_says_dates_and_times_in_words(site, api, agent, endpoint):
    given = {"born": "1984-03-09", "start": "2031-06-11T15:30:00-05:00", "code": "2031-13-45"}
    api.add_tool(endpoint.url, agent, parameterSchema=schema(**dict.fromkeys(given, "string")))
    api.invoke(agent, given, conversationId="c")
    [log_id] = listed(site)
    story = words(site.get(f"/logs/{log_id}/conversation"))
    for said in ("Mar 9, 1984", "Jun 11, 2031, 15:30 UTC-05:00", "2031-13-45"):
        assert f"“{said}”" in story


def test_a_conversation_says_which_value_or_rule_stopped_a_call(site, api, agent, endpoint):
    rule = {"rule": "{{saved.patient_id}}", "otherwise": "Verify the caller first."}
    api.add_tool(
        endpoint.url, agent, toolName="find", parameterSchema=schema("born", born="string")
    )
    api.add_tool(endpoint.url, agent, toolName="cancel", requires=[rule])
    for name in ("find", "cancel"):
        api.invoke(agent, {}, toolName=name, conversationId="c")
    story = words(site.get(f"/logs/{listed(site)[0]}/conversation"))
    assert "Born is required." in story
    assert "The agent was told: “Verify the caller first.”" in story


def test_an_editor_finds_the_settings_that_they_may_use(tenant):
    editor, viewer = (Site(tenant.server, tenant.add_user(role)) for role in ("editor", "viewer"))
    assert 'href="/settings/signing"' in editor.get("/logs").text
    assert editor.get("/settings/signing").status_code == 200
    assert 'href="/settings' not in viewer.get("/logs").text


def test_a_time_of_day_is_read_in_the_zone_that_the_page_names(site, tenant, agent):
    noon = datetime.now(UTC).replace(hour=4, minute=0, second=30) - timedelta(2)
    calls = [add_logs(tenant, agent, at=noon + timedelta(minutes=n))[0] for n in (-1, 0, 30, 31)]
    site.cookies["timezone"] = "Asia/Singapore"
    span = {"from": noon.date(), "fromTime": "12:00", "toTime": "12:30"}
    assert listed(site, **span) == [calls[2], calls[1]]
    assert "Times are in Asia/Singapore" in words(site.get("/logs"))
    assert site.get("/logs?fromTime=noon").status_code == 400


def test_only_403_to_every_call_alerts_and_names_all_but_the_caller(tenant, api, agent, endpoint):
    def alerts():
        jobs = Job.unscoped.filter(owner=tenant.organization.id, kind="alert.email")
        return [job.payload["event"] for job in jobs.order_by("id")]

    api.add_tool(endpoint.url, agent, method="GET")
    for statuses, events in [
        ((403, 403, 200, 403, 403), []),
        ((403, 403), ["failing"]),
        ((200,), ["failing", "recovered"]),
    ]:
        for status in statuses:
            endpoint.reply(status=status)
            api.invoke(agent, **ADA)
        assert alerts() == events
    wait_for(lambda: mail().count(f"To: {tenant.admin.email}") == 2)
    assert "Customer: Harbour Clinic. Agent: Front desk." in mail().replace("=\n", "")
    assert "5550100" not in mail()


def test_a_test_alert_goes_where_alerts_go(page, tenant):
    with Endpoint() as chat:
        page.goto("/settings/alerts")
        page.get_by_label("Webhook URL").fill(f"{chat.url}/secret-part")
        page.get_by_role("button", name="Send a test").click()
        expect_toast(page, f"A test is on its way to {tenant.admin.email} and the webhook")
        wait_for(lambda: chat.requests)
        assert chat.requests[0].json()["text"].startswith("This is a test alert")
    page.goto("/logs/audit")
    expect(page.locator(".audit")).to_contain_text(f"Webhook: {chat.url}")
    expect(page.locator(".audit")).not_to_contain_text("secret-part")


def test_the_audit_trail_names_the_customer_and_the_address(site, tenant, api, endpoint):
    agent = api.add_agent(customerUID=tenant.add_customer("Hill Clinic").id)
    api.add_tool(endpoint.url, agentId=agent)
    data(api.put("/alerts", json={"email": "desk@example.com"}))
    assert f"Customer: Hill Clinic · Address: {endpoint.url}" in words(
        site.get("/logs/audit?q=hill")
    )
    assert "Email: desk@example.com" in words(site.get("/logs/audit"))


def test_a_calls_page_erases_its_conversation_and_no_other(site, api, agent, endpoint):
    other = api.add_agent(name="Night desk")
    api.add_tool(endpoint.url, agent, other, method="GET")
    erased = api.invoke(agent, conversationId="c")["logId"]
    bare = api.invoke(agent)["logId"]
    namesake = api.invoke(other, conversationId="c")["logId"]
    wait_for(lambda: len(data(api.get("/dynamic-tool-logs"))) == 3)
    # A call that names nobody must not stand for all the others that name nobody.
    for what in ("caller", "conversation"):
        site.post(f"/logs/{bare}/erase", data={"what": what})
    site.post(f"/logs/{erased}/erase", data={"what": "conversation"})
    assert {log["logId"] for log in data(api.get("/dynamic-tool-logs"))} == {bare, namesake}
