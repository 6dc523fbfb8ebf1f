import html
import re
import subprocess
import sys

from django.utils.html import strip_tags
from playwright.sync_api import expect

from oktivo.accounts.models import ApiKey
from tests.support.browser import expect_toast
from tests.support.tenants import Api, schema


def test_a_key_is_shown_once_and_its_snippet_works(page, server, api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    find = {"toolName": "find", "method": "GET", "parameterSchema": schema("id", id="integer")}
    api.add_tool(endpoint.url, agent, **find)
    page.goto(f"/agents/{agent}/connect")
    page.get_by_label("MCP", exact=True).check()
    page.get_by_role("button", name="Create key").click()
    key = page.locator("[data-shown-once] code").inner_text()
    snippet = page.locator(".snippets pre:visible")
    expect(snippet).to_contain_text(f"{server.url}/api/v1/agents/{agent}/mcp")
    expect(snippet).to_contain_text(key)
    page.get_by_label("curl", exact=True).check()
    subprocess.run(["sh", "-c", snippet.inner_text()], check=True, capture_output=True)
    assert [(sent.method, sent.target) for sent in endpoint.requests] == [("GET", "/?id=1")]

    keyed = Api(server, key)
    assert keyed.get(f"/agents/{api.add_agent()}/tools").status_code == 404
    page.reload()
    assert key not in page.content()
    page.get_by_label("Revoke Agent server").click()
    page.get_by_role("button", name="Revoke key").click()
    expect_toast(page, "Key revoked")
    assert keyed.get(f"/agents/{agent}/tools").status_code == 401


def test_snippets_send_what_this_agents_tools_need(site, api, agent, endpoint):
    assert "lookup_order" not in site.get(f"/agents/{agent}/connect").text
    read = {"method": "GET", "effect": "read"}
    api.add_tool(endpoint.url, agent, toolName="after", path="/{{saved.id}}", **read)
    code = schema("code", code={"type": "string", "maxLength": 3})
    api.add_tool(endpoint.url, agent, path="/{{branch}}/{{user.id}}", parameterSchema=code, **read)
    shown = site.post(f"/agents/{agent}/connect", data={"name": "Server"}).text
    for stack, program in (("curl", "sh"), ("python", sys.executable)):
        block = re.search(rf'(?s)<div data-show-when="stack={stack}".*?(<pre.*?</pre>)', shown)[1]
        snippet = html.unescape(strip_tags(block))
        subprocess.run([program, "-c", snippet], check=True, capture_output=True)
    assert [sent.target for sent in endpoint.requests] == ["/example/example?code=exa"] * 2


def test_a_snippets_made_up_arguments_are_accepted(site, api, agent, endpoint):
    rules = {
        "order": {"type": "string", "pattern": r"^(ORD|INV)-\d{5}(?:\.[a-z]+)?$"},
        "code": {"type": "string", "x-type": "code", "pattern": "^[A-Z]{3}[0-9]{2,4}$"},
        "born": {"type": "string", "x-type": "date", "x-when": "past"},
        "start": {"type": "string", "x-type": "datetime", "x-when": "future"},
        "fee": {"type": "integer", "x-type": "money"},
    }
    api.add_tool(endpoint.url, agent, parameterSchema=schema(*rules, **rules))
    shown = site.post(f"/agents/{agent}/connect", data={"name": "Server"}).text
    block = re.search(r'(?s)<div data-show-when="stack=curl".*?(<pre.*?</pre>)', shown)[1]
    subprocess.run(["sh", "-c", html.unescape(strip_tags(block))], check=True, capture_output=True)
    assert [sent.json()["order"] for sent in endpoint.requests] == ["ORD-11111.a"]


def test_the_checklist_stays_until_the_first_live_call(site, api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    assert "Open the playground" in site.get("/").text
    site.post(f"/playground/{agent}/call", data={"caller-conversation_id": "c", "tool": "book"})
    shown = site.get("/").text
    assert "Take the first live call" in shown
    assert "Open the playground" not in shown
    api.invoke(agent)
    assert "Take the first live call" not in site.get("/").text


def test_an_agents_page_revokes_only_that_agents_keys(site, api, agent, tenant):
    [key] = ApiKey.unscoped.filter(organization=tenant.organization)
    assert site.post(f"/agents/{agent}/connect/{key.id}/revoke").status_code == 404
    assert api.get("/agents").status_code == 200
