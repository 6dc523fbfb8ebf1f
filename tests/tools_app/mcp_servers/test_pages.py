import re

from playwright.sync_api import expect

from tests.support.browser import MARKUP, Site, assert_queries_dont_grow, expect_toast
from tests.support.endpoint import Answer
from tests.support.mcp_server import TEXT, add_server, offer, tool_path
from tests.support.tenants import Tenant, data


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_a_server_is_tested_its_tools_picked_and_one_set_up(page, api, agent, remote):
    remote.tools = [offer("book", MARKUP, slot=TEXT, desk={"type": "integer"}), offer(MARKUP)]
    route, key = remote.handler, "Bearer right-key"
    remote.handler = lambda r: route(r) if r.headers["Authorization"] == key else Answer(status=401)
    page.goto("/tools/new/mcp")
    page.get_by_label("Server URL").fill(f" {remote.url}/mcp ")
    press(page, "Test and continue")
    expect(page.get_by_text("It needs a credential")).to_be_visible()
    page.get_by_label("Bearer token").check()
    page.get_by_label("Token or key").fill("right-key")
    press(page, "Test and continue")
    expect_toast(page, "Connected to 127.0.0.1")

    page.get_by_label("Front desk").check()
    press(page, "Add ticked tools")
    expect(page.get_by_role("alert")).to_have_text("Tick the tools that you want to add")
    press(page, "Tick all")
    press(page, "Add ticked tools")
    expect_toast(page, "Added 2 tools")

    page.get_by_role("link", name="Edit book").click()
    page.get_by_label("Description").fill("Books a slot")
    page.get_by_text("Fixed values").click()
    page.get_by_label("desk", exact=True).fill("seven")
    press(page, "Save tool")
    expect(page.get_by_label("desk", exact=True)).to_have_attribute("aria-invalid", "true")
    page.get_by_label("desk", exact=True).fill("7")
    page.get_by_text("Timeout, retries and limits").click()
    page.get_by_label("Timeout in seconds").fill("2.5")
    press(page, "Save tool")
    expect_toast(page, "Tool saved")

    tool = data(api.get(tool_path(data(api.get("/mcp-servers"))[0])))
    assert (tool["toolDescription"], tool["timeoutMs"]) == ("Books a slot", 2500)
    assert list(tool["parameterSchema"]["properties"]) == ["slot"]
    assert api.invoke(agent, {"slot": "S7"})["success"]
    assert remote.got("tools/call")[0].json()["params"]["arguments"] == {"slot": "S7", "desk": 7}


def test_a_sync_is_reviewed_and_accepted_and_the_server_deleted(page, api, agent, remote):
    server = add_server(api, remote.url, agent, auth={"type": "bearer", "token": "kept-secret"})
    page.goto("/tools/new/mcp")
    page.get_by_role("link", name="Diary").click()
    press(page, "Sync")
    expect_toast(page, "Nothing has changed")
    remote.tools = [offer("book", MARKUP, slot=TEXT)]
    press(page, "Sync")
    expect(page.locator(".changes ins").first).to_have_text(MARKUP)
    assert data(api.get(tool_path(server)))["toolDescription"] == "Does it"
    press(page, "Accept changes")
    expect_toast(page, "Changes accepted")
    assert data(api.get(tool_path(server)))["toolDescription"] == MARKUP

    page.get_by_role("link", name="Connection").click()
    assert "kept-secret" not in page.content()
    page.get_by_label("Server URL").fill(f"{remote.url}/v2")
    press(page, "Test and save")
    expect_toast(page, "its connection is saved")
    api.invoke(agent)
    [sent] = remote.got("tools/call")
    assert (sent.target, sent.headers["Authorization"]) == ("/v2", "Bearer kept-secret")

    press(page, "Delete server")
    expect(page.get_by_role("dialog")).to_contain_text("Front desk")
    page.get_by_role("dialog").get_by_role("button", name="Delete server").click()
    expect(page).to_have_url(re.compile("/tools/new/mcp$"))
    assert data(api.get("/shared-tools")) == []


def test_a_saved_connection_is_chosen_and_errors_sit_by_their_fields(site, api, remote):
    auth = {"type": "bearer", "token": "saved-secret"}
    saved = data(
        api.post("/connections", json={"name": "C", "origins": [remote.url], "auth": auth})
    )
    form = {"url": remote.url, "connection": saved["connectionId"], "auth-type": "none"}
    assert "Name: value" in site.post("/tools/new/mcp", data={**form, "headers": "oops"}).text
    answer = site.post("/tools/new/mcp", data={**form, "headers": "X-Team: a:b\r\n\r\n"})
    assert answer.status_code == 302
    sent = remote.got("tools/list")[0].headers
    assert (sent["Authorization"], sent["X-Team"]) == ("Bearer saved-secret", "a:b")


def test_saving_the_connection_keeps_a_header_that_is_switched_off(site, api, remote):
    off = {"key": "X-Debug", "value": "1", "enabled": False}
    server_id = add_server(api, remote.url, headers=[off])["serverId"]
    form = {"url": remote.url, "headers": "X-Team: a", "auth-type": "none"}
    assert site.post(f"/tools/edit/mcp/connection?id={server_id}", data=form).status_code == 302
    on = {"key": "X-Team", "value": "a", "enabled": True}
    assert data(api.get(f"/mcp-servers/{server_id}"))["headers"] == [on, off]


def test_a_picked_tool_is_listed_tested_and_logged_like_any_other(site, api, agent, remote):
    [tool_id] = add_server(api, remote.url, agent)["offers"][0]["toolIds"]
    assert f"/tools/edit/mcp?id={tool_id}" in site.get("/tools?type=mcp").text
    assert "The test passed" in site.post(f"/tools/{tool_id}/test").text
    assert len(remote.got("tools/call")) == 1
    [log] = data(api.get("/dynamic-tool-logs"))
    assert (log["toolId"], log["kind"]) == (tool_id, "mcp")


def test_a_picked_tools_page_suggests_a_read_back(site, api, remote):
    remote.tools = [offer("book", slot=TEXT)]
    remote.tools[0]["inputSchema"]["required"] = ["slot"]
    [tool_id] = add_server(api, remote.url)["offers"][0]["toolIds"]
    assert "Just to check: slot {{slot}}." in site.get(f"/tools/edit/mcp?id={tool_id}").text


def test_a_form_that_is_out_of_date_overwrites_nothing(site, api, remote):
    path = tool_path(add_server(api, remote.url))
    tool = data(api.patch(path, json={"toolDescription": "Newer"}))
    stale = {"revision": "1", "toolDescription": "Older", "isActive": "on"}
    assert "Someone else" in site.post(f"/tools/edit/mcp?id={tool['toolId']}", data=stale).text
    assert data(api.get(path)) == tool


def test_strangers_find_nothing_and_members_only_look(server, tenant, api, agent, remote):
    registered = add_server(api, remote.url, agent, tools=["book"])
    server_id, [tool_id] = registered["serverId"], registered["offers"][0]["toolIds"]
    outsider, member = Site(server, Tenant(server).admin), Site(server, tenant.add_user("editor"))
    for method, path, for_member in [
        ("GET", f"?id={server_id}", 200),
        ("POST", f"?id={server_id}", 403),
        ("GET", f"?id={tool_id}", 403),
        ("POST", f"?id={tool_id}", 403),
        ("GET", f"/connection?id={server_id}", 403),
        ("POST", f"/sync?id={server_id}", 403),
        ("POST", f"/delete?id={server_id}", 403),
    ]:
        request = {"method": method, "url": f"/tools/edit/mcp{path}", "data": {"tools": "book"}}
        assert outsider.request(**request).status_code == 404
        assert member.request(**request).status_code == for_member


def test_the_pages_queries_dont_grow_with_tools_or_servers(tenant, api, agent, remote):
    remote.tools = [offer(f"t{number}") for number in range(6)]
    server_id = add_server(api, remote.url, tools=[])["serverId"]

    def pick(number):
        wanted = {"tools": [f"t{each}" for each in range(number + 1)], "agentIds": [agent]}
        data(api.patch(f"/mcp-servers/{server_id}", json=wanted))

    assert_queries_dont_grow(tenant.admin, f"/tools/edit/mcp?id={server_id}", pick)
    assert_queries_dont_grow(
        tenant.admin, "/tools/new/mcp", lambda _: add_server(api, remote.url, tools=["t0"])
    )


def test_a_key_typed_into_a_servers_header_is_encrypted(site, api, remote):
    key = "sk_live_9f8e7d6c5b4a3210"
    typed = {"url": f"{remote.url}/mcp", "headers": f"X-Clinic-Key: {key}", "auth-type": "none"}
    assert site.post("/tools/new/mcp", data=typed).status_code == 302
    assert remote.requests[0].headers["X-Clinic-Key"] == key
    assert key not in api.get("/mcp-servers").text


def test_a_picked_tools_rules_are_shown_and_survive_a_save(page, api, agent, remote):
    path = tool_path(add_server(api, remote.url, agent))
    rules = {
        "requires": [{"rule": "contains({{saved.offered}}, {{slot}})", "otherwise": "No."}],
        "replyRequires": [{"rule": "phone == {{caller_number}}", "otherwise": "No."}],
    }
    tool = data(api.patch(path, json={"effect": "read", **rules}))
    page.goto(f"/tools/edit/mcp?id={tool['mcp']['serverId']}")
    page.get_by_role("link", name="Edit book").click()
    expect(page.locator("[name=replyRequires_text]")).to_have_value("phone")
    page.get_by_label("Description").fill("Finds a slot")
    press(page, "Save tool")
    expect_toast(page, "Tool saved")
    saved = data(api.get(path))
    assert {name: saved[name] for name in rules} == rules
