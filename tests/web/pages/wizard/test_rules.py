"""The list, and the rules of drafts, where no browser is needed."""

import html
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from oktivo.accounts.access import Feature
from tests.support.browser import Site, assert_queries_dont_grow
from tests.support.servers import wait_for
from tests.support.tenants import data, schema
from tests.support.wizard import BASICS, Wizard
from tools_app.drafts import purge_drafts
from tools_app.models import Draft

KEY = "sk-live-0123456789abcdef"


def listed(site, **query):
    return re.findall(r'class="title"[^>]*>(\w+)', site.get("/tools", params=query).text)


def test_the_lists_queries_dont_grow_with_its_rows(tenant, api, agent, endpoint):
    def add_row(number):
        api.add_tool(endpoint.url, agent, toolName=f"shared_{number}")
        api.add_tool(endpoint.url, agentId=api.add_agent(), toolName=f"inline_{number}")
        api.invoke(agent, toolName=f"shared_{number}")

    assert_queries_dont_grow(tenant.admin, "/tools", add_row)


def test_the_list_is_searched_and_filtered_and_says_what_is_overridden(site, api, agent, endpoint):
    api.add_tool(endpoint.url, agent, toolDescription="Réserve a (table)")
    api.add_tool(endpoint.url, toolName="notify", kind="webhook", path="/hooks/sms")
    assert listed(site, q=" RÉSERVE (Table ") == ["book"]
    assert listed(site, q="sms") == listed(site, type="webhook") == ["notify"]
    assert listed(site, q="headers") == listed(site, q="\0%") == []
    assert "Overridden" not in site.get("/tools").text
    api.add_tool(endpoint.url, agentId=agent)
    assert site.get("/tools").text.count("Overridden by an inline tool for Front desk") == 1
    assert site.get("/tool-library").headers["location"] == "/tools"


def test_the_search_follows_edits_and_takes_every_character_as_it_is(site, api, endpoint):
    tool = api.add_tool(endpoint.url, toolDescription="Old words")
    edit = {"toolDescription": 'Says "100%" sure', "displayName": "Über"}
    data(api.patch(f"/shared-tools/{tool['toolId']}", json=edit))
    for search in ('"100%" ÜBER', "BOOK", endpoint.url, tool["toolId"]):
        assert listed(site, q=search) == ["book"], search
    for search in ("old", "s%e", "s_re", "überSays"):
        assert listed(site, q=search) == [], search


def test_the_search_ignores_case_where_a_letter_has_two_small_forms(site, api, endpoint):
    api.add_tool(endpoint.url, toolDescription="Προσθήκη ραντεβού")
    for search in ("ΠΡΟΣ", "προσ", "ΠΡΟΣΘΉΚΗ"):
        assert listed(site, q=search) == ["book"], search


def test_the_switch_holds_for_the_next_call(site, api, agent, endpoint):
    url = f"/tools/{api.add_tool(endpoint.url, agent)['toolId']}/active"
    site.post(url)
    assert api.invoke(agent)["error"] == "tool_not_found"
    site.post(url, data={"active": "on"})
    assert api.invoke(agent)["success"]


def test_without_the_feature_there_are_no_cards_and_no_wizard(server, tenant):
    customer = tenant.add_customer(features=[Feature.IVR_CALL_TRANSFER])
    site = Site(server, tenant.add_user("editor", customer))
    text = site.get("/tools").text
    assert "an org admin switches it on" in text
    assert "Add client tool" not in text
    assert site.get("/tools/new/client").status_code == 403


def test_a_member_can_test_a_shared_tool_but_neither_change_it_nor_copy_its_key(
    server, tenant, site, api, endpoint
):
    auth = {"type": "bearer", "token": KEY}
    tool_id = api.add_tool(endpoint.url, auth=auth, openToAll=True)["toolId"]
    member = Site(server, tenant.add_user("editor"))
    opened = member.get(f"/tools/edit/client?id={tool_id}", follow_redirects=True)
    assert "an org admin can change it" in opened.text
    tested = member.post(opened.url).text
    assert "The test passed" in tested
    assert KEY not in tested
    assert member.post(f"/tools/{tool_id}/delete").status_code == 403

    for client in (site, member):
        client.post(f"/tools/{tool_id}/duplicate")
    copies = {tool["toolName"]: tool["auth"]["type"] for tool in data(api.get("/shared-tools"))}
    assert copies == {"book": "bearer", "book_copy": "bearer", "book_copy_2": "none"}


def test_a_draft_is_encrypted_private_and_expires(server, tenant, site):
    wizard = Wizard(site)
    wizard.post("settings", {"auth-type": "bearer", "auth-token": KEY})
    drafts = Draft.unscoped.filter(organization=tenant.organization)
    assert KEY not in drafts.get().sealed_state + wizard.get("settings").text
    assert Site(server, tenant.add_user("admin")).get(wizard.url).status_code == 302
    purge_drafts()
    assert wizard.get("basics").status_code == 200
    drafts.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert wizard.get("basics").status_code == 302
    purge_drafts()
    assert not drafts.exists()


@pytest.mark.parametrize(
    ("basics", "endpoint_fields", "do", "is_saved"),
    [
        ({}, {}, "save", False),
        ({}, {}, "save:untested", False),
        ({"effect": "write"}, {}, "save", False),
        ({"effect": "write"}, {}, "save:untested", True),
        ({}, {"mock": "on", "url": ""}, "save", True),
        ({"kind": "local"}, None, "save", True),
    ],
)
def test_what_can_be_saved_without_a_test(
    site, api, endpoint, basics, endpoint_fields, do, is_saved
):
    wizard = Wizard(site)
    wizard.post("basics", {**BASICS, **basics})
    if endpoint_fields is not None:
        wizard.post("endpoint", {"url": endpoint.url, **endpoint_fields})
    assert wizard.save(do) == is_saved
    assert len(data(api.get("/shared-tools"))) == is_saved


def test_a_saved_connection_can_be_chosen(site, api, agent, endpoint):
    auth = {"type": "bearer", "token": KEY}
    fields = {"name": "Shop", "origins": [endpoint.url], "auth": auth}
    connection_id = data(api.post("/connections", json=fields))["connectionId"]
    wizard = Wizard(site, f"/tools/new/client?agent={agent}&inline=1")
    wizard.post("basics", {**BASICS, "effect": "write"})
    wizard.post("endpoint", {"url": endpoint.url})
    wizard.post("settings", {"connectionId": connection_id, "isActive": "on"})
    wizard.post("verify", do="save:untested")
    assert api.invoke(agent, toolName="find")["success"]
    assert endpoint.requests[0].headers["Authorization"] == f"Bearer {KEY}"


def test_a_stored_secret_must_be_entered_again_for_another_origin(site, api, endpoint):
    tool = api.add_tool(endpoint.url, auth={"type": "bearer", "token": KEY})
    wizard = Wizard(site, f"/tools/edit/client?id={tool['toolId']}")
    wizard.post("endpoint", {"url": "https://api.example.com"})
    assert "Enter this secret again" in wizard.get("verify").text
    assert not wizard.save("save:untested")
    wizard.post("settings", {"auth-type": "bearer", "auth-token": "another"})
    assert wizard.save("save:untested")


def test_a_schema_that_a_provider_would_refuse_is_warned_of(site):
    wizard = Wizard(site)
    wizard.post("body", {"strict": "on"}, do="editor:json")
    assert "OpenAI" not in wizard.get("body").text
    rules = '{"description": "Tags", "type": "object", "additionalProperties": true}'
    wizard.post("body", {"strict": "on", "parameterSchema": f'{{"properties": {{"a": {rules}}}}}'})
    assert "OpenAI" in wizard.get("body").text


@pytest.mark.parametrize(
    "typed",
    ["\0", "[1]", '{"properties": {"a": 1, "b": {"type": {}}}, "required": [[]]}', "{{user.x}}"],
)
def test_bad_input_on_any_step_is_explained_and_never_saved(site, typed):
    wizard = Wizard(site)
    wizard.post("body", do="editor:json")
    names = ["toolName", "url", "parameterSchema", "bodyTemplate", "fixedParams", "timeoutMs"]
    names += ["parentToolId", "failWhen", "mockResponse", "agents", "auth-token"]
    steps = ["basics", "endpoint", "body", "settings", "agents", "verify"]
    for step in steps:
        assert wizard.post(step, dict.fromkeys(names, typed)).status_code in (200, 302)
    for do in ("editor:builder", "sample:x", "declare:x", "pick:[", "test"):
        assert wizard.post("body", {"parameterSchema": typed}, do=do).status_code < 500
    assert {wizard.get(step).status_code for step in steps} == {200}
    assert not wizard.save()


def test_a_key_typed_into_a_header_replaces_the_stored_one(site, api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, auth={"type": "bearer", "token": "the old one"})
    wizard = Wizard(site, f"/tools/edit/client?id={tool['toolId']}")
    header = {"headers_key": "Authorization", "headers_value": f"Bearer {KEY}"}
    typed = wizard.post("endpoint", {**header, "headers_enabled": "on", "autosave": 1})
    assert KEY not in typed.text + wizard.get("endpoint").text
    wizard.post("verify", do="save:untested")
    api.invoke(agent)
    assert endpoint.requests[0].headers["Authorization"] == f"Bearer {KEY}"


def test_a_key_survives_a_look_at_another_type_of_auth_but_an_example_is_asked_for(site, endpoint):
    for key, is_asked_for in ((KEY, False), ("$API_KEY", True)):
        wizard = Wizard(site)
        command = f'curl {endpoint.url} -H "Authorization: Bearer {key}"'
        wizard.post("basics", {"curl": command})
        for kind in ("basic", "bearer"):
            wizard.post("settings", {"auth-type": kind, "autosave": 1})
        assert ("Enter the token" in wizard.get("settings&problems=1").text) == is_asked_for


def test_an_edit_that_is_typed_and_undone_needs_no_test(site, api, endpoint):
    tool = api.add_tool(f"{endpoint.url}/v1", bodyType="raw", bodyTemplate="a\r\nb\nc")
    wizard = Wizard(site, f"/tools/edit/client?id={tool['toolId']}")
    for typo in ("x", ""):
        wizard.post("endpoint", {"url": f"{endpoint.url}/v1{typo}"})
        wizard.post("body", {"bodyTemplate": f"a\r\nb\r\nc{typo}"})
    assert wizard.save()
    assert data(api.get(f"/shared-tools/{tool['toolId']}")) == tool


def test_a_late_autosave_cant_undo_an_import(site, endpoint):
    wizard = Wizard(site)
    wizard.post("basics", {"curl": f"curl {endpoint.url}/orders", "page": "a"}, do="import")
    wizard.post("basics", {"toolName": "", "autosave": 1, "page": "a"})
    assert 'value="get_orders"' in wizard.get("basics").text


def test_a_field_picked_from_a_huge_reply_reaches_the_model(site, api, agent, endpoint):
    endpoint.reply({"total count": 900, "orders": [{"note": "x" * 500}] * 900})
    wizard = Wizard(site, f"/tools/new/client?agent={agent}&inline=1")
    wizard.post("basics", BASICS)
    wizard.post("endpoint", {"url": endpoint.url})
    wizard.post("verify", do="test")
    offered = wait_for(lambda: re.search(r'value="(pick:[^"]*)', wizard.get("verify").text))
    wizard.post("verify", do=html.unescape(offered[1]))
    wizard.post("basics", do="save")
    assert api.invoke(agent, toolName="find")["result"] == {"total_count": 900}


def test_a_second_curl_replaces_the_request_and_keeps_what_was_typed(site, api, endpoint):
    wizard = Wizard(site)
    wizard.post("basics", {"curl": f"curl {endpoint.url}/orders"})
    wizard.post("basics", {"toolDescription": "Mine", "effect": "write"})
    wizard.post("settings", {"requiresConfirmation": "on", "timeoutMs": "3", "isActive": "on"})
    wizard.post("basics", {"curl": f"curl -X DELETE {endpoint.url}/visits"})
    assert wizard.save("save:untested")
    [tool] = data(api.get("/shared-tools"))
    names = ("toolName", "path", "toolDescription", "requiresConfirmation", "timeoutMs")
    assert [tool[name] for name in names] == ["delete_visits", "/visits", "Mine", True, 3000]


def test_a_long_curl_command_is_imported_whole(site, api, endpoint):
    note, wizard = "word " * 5000, Wizard(site)
    wizard.post("basics", {"curl": f"""curl {endpoint.url}/notes --json '{{"note": "{note}"}}'"""})
    wizard.post("basics", {"toolDescription": "Mine", "effect": "write"})
    assert wizard.save("save:untested")
    [tool] = data(api.get("/shared-tools"))
    assert note in tool["bodyTemplate"]


@pytest.mark.parametrize(
    ("flags", "is_example"),
    [
        ("-u YOUR_API_KEY:", True),
        ("-u $USER:$PASS", True),
        ("-u ana:pw -H 'X-Secret: <secret>'", True),
        ("-u 'ana:$ecret'", False),
    ],
)
def test_an_example_credential_of_any_type_is_asked_for(site, endpoint, flags, is_example):
    wizard = Wizard(site)
    wizard.post("basics", {"curl": f"curl {endpoint.url} {flags}"})
    assert ("only an example" in wizard.get("basics").text) == is_example


def test_a_tab_with_the_other_editor_open_keeps_the_parameters(site):
    wizard = Wizard(site)
    wizard.post("body", {"parameterSchema": '{"properties": {"day": {"type": "string"}}}'})
    wizard.post("body", {"edited": ""}, do="editor:builder")
    wizard.post("body", {"parameterSchema": '{"properties": {"hour": {"type": "string"}}}'})
    assert "{{hour}}" in wizard.get("body").text


def test_a_write_is_never_tested_from_a_page_that_gave_no_warning(site, api, endpoint):
    tool = api.add_tool(endpoint.url, effect="read")
    wizard, url = Wizard(site, f"/tools/edit/client?id={tool['toolId']}"), "/tools/{toolId}/test"
    do = re.search(r'value="(test[^"]*)', wizard.get("verify").text)[1]
    assert "The test passed" in site.post(url.format(**tool), data={"do": do}).text
    wizard.post("basics", {"effect": "write"})
    data(api.patch(f"/shared-tools/{tool['toolId']}", json={"effect": "write"}))
    assert "Nothing was sent" in wizard.post("verify", do=do).text
    assert "Nothing was sent" in site.post(url.format(**tool), data={"do": do}).text
    assert len(endpoint.requests) == 1


def test_a_lists_allowed_values_are_shown_and_can_be_cleared(site, api, endpoint):
    tags = {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}}
    tool = api.add_tool(endpoint.url, parameterSchema=schema(tags=tags))
    wizard = Wizard(site, f"/tools/edit/client?id={tool['toolId']}")
    text = wizard.get("body").text
    assert 'value="strings" selected' in text
    cells = re.findall(r'name="(parameterSchema_\w+)" value="([^"]+)', text)
    row = {name: html.unescape(value) for name, value in cells}
    assert row["parameterSchema_choices"] == "a, b"
    chosen = {"type": "strings", "required": "no", "choices": ""}
    wizard.post("body", row | {f"parameterSchema_{name}": each for name, each in chosen.items()})
    assert wizard.save("save:untested")
    [saved] = data(api.get("/shared-tools"))
    assert saved["parameterSchema"]["properties"]["tags"]["items"] == {"type": "string"}


def test_another_customers_agent_is_refused_on_the_agents_step(site, tenant, agent):
    wizard, other = Wizard(site), tenant.add_customer()
    refused = wizard.post("agents", {"agents": agent, "customerUID": other.id})
    assert "Front desk belongs to another customer" in refused.text
    fitting = wizard.post("agents", {"agents": agent, "customerUID": tenant.customer.id})
    assert fitting.status_code == 302


def test_the_list_offers_ones_own_drafts_that_hold_work(server, tenant, site, api, endpoint):
    edit_url = f"/tools/edit/client?id={api.add_tool(endpoint.url)['toolId']}"
    first, second, edit = Wizard(site), Wizard(site), Wizard(site, edit_url)
    assert "Your drafts" not in site.get("/tools").text
    for wizard, name in ((first, "first"), (second, "second"), (edit, "renamed")):
        wizard.post("basics", {"toolName": name})
    second.post("basics", do="discard:list")
    offered = re.findall(r'truncate title">(\w+)', site.get("/tools").text)
    assert offered == ["renamed", "first"]
    assert "Your drafts" not in Site(server, tenant.add_user("admin")).get("/tools").text


def test_a_test_starts_from_the_schemas_examples(site, api, endpoint):
    day, size = {"type": "string", "examples": ["Monday"]}, {"type": "integer", "default": 0}
    tool = api.add_tool(endpoint.url, parameterSchema=schema("day", "size", day=day, size=size))
    url = f"/tools/{tool['toolId']}/test"
    assert 'value="Monday"' in site.get(url).text
    site.post(url, data={"test-argument.day": "Friday"})
    assert endpoint.requests[0].json() == {"day": "Friday", "size": 0}


def test_deleting_a_tool_keeps_the_lists_search(server, site, api, endpoint):
    headers = {"HX-Request": "true", "HX-Current-URL": f"{server.url}/tools?q=b"}
    deleted = site.post(f"/tools/{api.add_tool(endpoint.url)['toolId']}/delete", headers=headers)
    assert deleted.headers["HX-Redirect"] == "/tools?q=b"


def test_a_change_to_the_request_makes_a_passed_test_stale(site, endpoint):
    def pass_test():
        wizard.post("verify", do="test")
        wait_for(lambda: "The test passed" in wizard.get("verify").text)

    wizard = Wizard(site)
    wizard.post("basics", BASICS)
    wizard.post("endpoint", {"url": endpoint.url})
    pass_test()
    wizard.post("endpoint", {"url": f"{endpoint.url}/second"})
    assert "The request has changed since" in wizard.get("verify").text
    assert not wizard.save()
    pass_test()
    assert wizard.save()
