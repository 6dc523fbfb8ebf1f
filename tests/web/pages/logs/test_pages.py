import csv
import html
import io
import re
import subprocess
import threading

import pytest

from tests.support.browser import assert_queries_dont_grow
from tests.support.endpoint import Answer
from tests.support.log_rows import add_logs
from tests.support.servers import wait_for
from tests.support.tenants import schema

NAME = schema(name="string", pin="string")


def words(response):
    assert response.status_code == 200
    return " ".join(html.unescape(re.sub("<[^>]+>", "", response.text)).split())


def test_the_curl_command_sends_the_same_request_without_the_secret(site, api, agent, endpoint):
    fields = {"path": "/rooms?at[]=1", "auth": {"type": "bearer", "token": "a-secret-token"}}
    api.add_tool(endpoint.url, agent, parameterSchema=NAME, **fields)
    log_id = api.invoke(agent, {"name": 'O\'Hara $(echo no) `echo no` \\ "é"\n!'})["logId"]
    [command] = re.findall('data-copy="(curl[^"]+)"', site.get(f"/logs/{log_id}").text)
    subprocess.run(["sh", "-c", f"{html.unescape(command)} -s --noproxy '*'"], check=True)
    ours, curls = endpoint.requests
    assert (curls.method, curls.target, curls.body) == (ours.method, ours.target, ours.body)
    assert curls.headers["Authorization"] == "Bearer [redacted]"


def test_the_export_holds_every_filtered_call_as_text(site, tenant, agent):
    names = ["=1+1", " @SUM(A1)", "-2", "+3", 'Zoë, "the"\nfirst']
    add_logs(tenant, agent, 450)
    add_logs(tenant, agent, outcome="failed")
    for name in names:
        add_logs(tenant, agent, agent_name=name)
    site.cookies["timezone"] = "Asia/Singapore"
    export = site.get("/logs/export?outcome=succeeded")
    rows = list(csv.DictReader(io.StringIO(export.content.decode("utf-8-sig"))))
    assert len({row["logId"] for row in rows}) == len(rows) == 455
    assert [row["agentName"] for row in rows[4::-1]] == [*(f"'{n}" for n in names[:4]), names[4]]
    assert rows[0]["time"].endswith("+08:00")


def test_repeats_cuts_and_the_conversation_are_labelled(site, api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    endpoint.reply({"rooms": ["a room with a view"] * 5000})
    first, repeat = (api.invoke(agent, conversationId="c1")["logId"] for _ in range(2))
    assert "HTTP 200 Truncated" in words(site.get(f"/logs/{first}"))
    assert "A repeat. Nothing was sent" in words(site.get(f"/logs/{repeat}"))
    assert f"conversationId=c1&amp;log={repeat}" in site.get(f"/logs/{first}").text


def test_a_running_write_and_its_late_answer_are_labelled(site, api, agent, endpoint, clock):
    api.add_tool(endpoint.url, agent, timeoutMs=20_000)
    seen, timed_out = [], threading.Event()

    def answer_late(_):
        seen.append(words(site.get("/logs")))
        clock.advance(21)
        timed_out.wait(30)
        return Answer()

    endpoint.handler = answer_late
    log_id = api.invoke(agent)["logId"]
    timed_out.set()
    wait_for(lambda: "Late answer" in words(site.get(f"/logs/{log_id}")))
    assert "Running book" in seen[0]


def test_a_call_with_masked_arguments_is_not_resent(site, api, agent, endpoint):
    api.add_tool(endpoint.url, agent, parameterSchema=NAME, sensitiveParams=["pin"])
    masked, whole = (api.invoke(agent, sent)["logId"] for sent in ({"pin": "4821"}, {"name": "A"}))
    assert site.post(f"/logs/{masked}/resend").status_code == 409
    assert site.post(f"/logs/{whole}/resend").status_code == 302
    assert len(endpoint.requests) == 3


@pytest.mark.parametrize(
    ("decision", "outcome", "sent", "told"),
    [
        ("done", "succeeded", 1, "marked a call of book as done"),
        ("not_done", "failed", 1, "marked a call of book as not done"),
        ("send_again", "succeeded", 2, "sent a call of book again"),
    ],
)
def test_an_unknown_write_is_settled_once(
    site, api, agent, endpoint, decision, outcome, sent, told
):
    api.add_tool(endpoint.url, agent)
    endpoint.reply(status=502)
    result = api.invoke(agent, conversationId="c1")
    endpoint.reply()
    assert "Mark as done" in words(site.get("/logs/attention"))
    settle = {"url": f"/logs/{result['logId']}/settle", "data": {"decision": decision}}
    assert [site.post(**settle).status_code for _ in range(2)] == [302, 409]
    assert (api.log(result)["outcome"], len(endpoint.requests)) == (outcome, sent)
    assert "Nothing needs attention" in words(site.get("/logs/attention"))
    assert told in words(site.get("/logs/audit"))


def test_a_hold_shows_its_masked_input_even_with_no_bodies_logged(site, api, agent, endpoint):
    fields = {"requiresConfirmation": True, "sensitiveParams": ["pin"], "logBodies": False}
    api.add_tool(endpoint.url, agent, parameterSchema=NAME, **fields)
    log_id = api.invoke(agent, {"name": "Ada, pin-4821", "pin": "pin-4821"})["logId"]
    assert "nameAda, [redacted]pin[redacted]" in words(site.get("/logs/attention"))
    site.post(f"/logs/{log_id}/settle", data={"decision": "decline"})
    assert "Declined: book wasn't run" in words(site.get("/logs/attention"))
    assert not endpoint.requests


def test_a_hold_too_long_for_the_log_still_shows_each_argument(site, api, agent, endpoint):
    api.add_tool(endpoint.url, agent, parameterSchema=NAME, requiresConfirmation=True)
    api.invoke(agent, {"name": "Ada " * 20_000, "pin": "4821"})
    shown = words(site.get("/logs/attention"))
    assert re.search("nameAda Ada .*pin.redacted. The arguments are too long", shown)
    assert "The reply" not in shown


def test_the_audit_trail_reads_as_sentences_and_holds_no_secret(site, tenant, api, agent, endpoint):
    tenant.add_customer()
    tool = api.add_tool(endpoint.url, agent)["toolId"]
    changes = {"toolDescription": "New", "auth": {"type": "bearer", "token": "a-secret-token"}}
    api.patch(f"/shared-tools/{tool}", json=changes)
    api.post(f"/agents/{agent}/versions", json={})
    trail = words(site.get("/logs/audit"))
    assert "published version 1 of Front desk" in trail
    assert "updated the tool book Changed: tool description, credential" in trail
    assert "linked the tool book to Front desk" in trail
    assert "Features: Dynamic tools, IVR & call transfer" in trail
    assert "a-secret-token" not in trail
    assert "published" not in words(site.get("/logs/audit?about=tool"))
    assert "published" not in words(site.get("/logs/audit?q=BOOK"))


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "/logs",
        "/logs/attention",
        "/logs/audit",
        "/logs/figures?agentId={agent}",
        "/tools/{tool}",
    ],
)
def test_no_pages_queries_grow_with_its_rows(tenant, api, agent, endpoint, path):
    shared = api.add_tool(endpoint.url, agent)["toolId"]
    endpoint.reply(status=502)

    def add_row(number):
        if path == "/logs/attention":
            api.invoke(agent, conversationId=f"c{number}")
        elif path in ("/logs/audit", "/tools/{tool}"):
            api.post(f"/agents/{api.add_agent()}/linked-tools", json={"toolId": shared})
        for tool_id in (shared, f"stl_{agent}{number}"):
            add_logs(tenant, agent, tool_id=tool_id, outcome="failed", error="timeout")

    assert_queries_dont_grow(tenant.admin, path.format(agent=agent, tool=shared), add_row)


def test_a_write_sent_again_in_vain_stays_unsettled_and_says_so(site, api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent)
    endpoint.reply(status=502)
    path = f"/logs/{api.invoke(agent, conversationId='c1')['logId']}/settle"

    def send_again():
        return site.post(path, data={"decision": "send_again"}, follow_redirects=True)

    page = words(send_again())
    assert "Sent again, but the outcome of book is unknown" in page
    assert "Mark as done" in page
    assert site.post(path, data={"decision": "resend"}).status_code == 400
    assert api.delete(f"/agents/{agent}/linked-tools/{tool['toolId']}").is_success
    assert "no longer has this tool" in send_again().text
    assert len(endpoint.requests) == 2
