import pytest

from oktivo.accounts.selectors import list_audit_entries
from tests.support.tenants import data, schema
from tools_app.models import Revision

URL = "https://api.example.com"
TOOL = {"toolName": "book", "toolDescription": "Books", "baseUrl": URL}


def refusal(response):
    assert response.json()["success"] is False
    return response.status_code, response.json()["message"]


def properties(**named):
    return {"parameterSchema": {"type": "object", "properties": named}}


def test_a_tool_needs_three_fields_and_the_rest_have_defaults(api):
    for field in TOOL:
        for sent in ({k: v for k, v in TOOL.items() if k != field}, {**TOOL, field: " "}):
            assert refusal(api.post("/shared-tools", json=sent)) == (400, f"{field} is required")
    tool = data(api.post("/shared-tools", json=TOOL), 201)
    assert tool["toolId"].startswith("stl_")
    assert (tool["method"], tool["effect"], tool["bodyType"]) == ("POST", "write", "json")
    assert (tool["customerUID"], tool["revision"], tool["fullUrl"]) == (None, 1, URL)
    assert tool["parameterSchema"]["additionalProperties"] is False


def test_a_default_follows_the_field_that_implied_it(api):
    route = f"/shared-tools/{api.add_tool(URL, method='get')['toolId']}"
    tool = data(api.patch(route, json={"method": "POST", "retryOnFailure": True}))
    assert (tool["effect"], tool["bodyType"], tool["maxRetries"]) == ("write", "json", 2)


@pytest.mark.parametrize(
    ("fields", "field", "cause"),
    [
        ({"toolName": "Book Table"}, "toolName", "snake_case"),
        ({"toolDescription": "a\0b"}, "toolDescription", "NUL"),
        ({"colour": "red"}, "colour", "no such field"),
        ({"timeoutMs": 5}, "timeoutMs", "1000"),
        ({"headers": {"a": "b"}}, "headers", "list"),
        ({"baseUrl": "api.example.com"}, "baseUrl", "full URL"),
        ({"baseUrl": "https://{{site}}.example.com"}, "baseUrl", "host"),
        ({"baseUrl": "https://u:p@example.com"}, "baseUrl", "auth"),
        ({"baseUrl": "https://10.0.0.1"}, "baseUrl", "OKTIVO_ALLOWED_TARGETS"),
        ({"path": "/a?api_key=abc"}, "path", "auth"),
        ({"path": "/{{user.auth_token}}"}, "path", "secret"),
        ({"method": "GET", "fixedParams": {"t": "{{user.creds.a}}"}}, "fixedParams", "secret"),
        ({"headers": [{"key": "Authorization", "value": "Bearer a"}]}, "headers", "auth"),
        ({"headers": [{"key": "Host", "value": "a"}]}, "headers", "Host"),
        ({"bodyTemplate": '{"a": }'}, "bodyTemplate", "line 1"),
        ({"bodyTemplate": "{{user.phone}}"}, "bodyTemplate", "user.phone"),
        ({"failWhen": "ok == false"}, "failWhen", "`false`"),
        ({"responseFields": {"a": "[@,@]|" * 40 + "@"}}, "responseFields", "complex"),
        ({"requiredFields": ["a"]}, "requiredFields", "responseFields"),
        ({"fixedParams": {"a": 1}, **properties(a={"type": "string"})}, "fixedParams", "a is"),
        ({"auth": {"type": "bearer"}}, "auth.token", "required"),
        ({"auth": {"token": "abc"}}, "auth.token", "none"),
        ({"auth": "abc"}, "auth", "object"),
        ({"parameterSchema": "{"}, "parameterSchema", "JSON"),
        ({"parameterSchema": {"type": "array"}}, "parameterSchema", "root"),
        ({"parameterSchema": {"required": ["a"]}}, "parameterSchema", '"a"'),
        (properties(a={}), "parameterSchema", "properties.a"),
        (properties(a={"type": "array"}), "parameterSchema", "items"),
        (properties(a={"$ref": "file:///a.json"}), "parameterSchema", "$ref"),
        (properties(a={"$ref": "#/properties"}), "parameterSchema", "$ref"),
        (properties(a={"$ref": "#/properties/a"}), "parameterSchema", "loops"),
        (properties(a={"type": "string", "pattern": r"(a)\1"}), "parameterSchema", "linear"),
        (properties(**{"a-b": {"type": "string"}}), "parameterSchema", "a-b"),
        ({"strict": True, **properties(a={"type": "string"})}, "parameterSchema", "description"),
    ],
)
def test_bad_input_is_refused_by_field_and_nothing_is_saved(api, fields, field, cause):
    response = api.post("/shared-tools", json={**TOOL, **fields})
    assert response.status_code == 400
    assert cause in response.json()["errors"][field][0]
    assert data(api.get("/shared-tools?includeInactive=true")) == []


@pytest.mark.parametrize("route", ["/shared-tools", "/agents/{}/invoke"])
@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "JSON"),
        (b"[]", 400, "object"),
        (b'{"a": "\\ud800"}', 400, "JSON"),
        (b'{"a":' * 65 + b"1" + b"}" * 65, 400, "64"),
        (b"[" * 100_000, 400, "64"),
        (b" " * 1_100_000, 413, "1 MB"),
    ],
    ids=range(6),
)
def test_a_body_that_cannot_be_read_is_refused(api, agent, route, body, status, cause):
    code, message = refusal(api.post(route.format(agent), content=body))
    assert (code, cause in message) == (status, True)


def test_unknown_routes_and_methods_get_the_envelope(api, agent):
    assert refusal(api.get("/shared-tools/"))[0] == 404
    assert refusal(api.delete("/shared-tools"))[0] == 405
    assert refusal(api.get(f"/agents/{agent}/invoke"))[0] == 405
    assert refusal(api.get("/shared-tools/a%00b"))[0] == 400


def test_a_name_is_taken_until_its_tool_is_deleted(api, agent):
    taken = (409, "A tool with this name already exists")
    for route, fields in (("/shared-tools", TOOL), ("/dynamic-tools", {**TOOL, "agentId": agent})):
        tool_id = data(api.post(route, json=fields))["toolId"]
        assert refusal(api.post(route, json=fields)) == taken
        data(api.delete(f"{route}/{tool_id}"))
        assert refusal(api.get(f"{route}/{tool_id}")) == (404, "Tool not found")
        data(api.post(route, json=fields))


def test_each_save_leaves_a_revision_and_a_stale_one_is_refused(api, tenant):
    tool = api.add_tool(URL, auth={"type": "bearer", "token": "first-secret"})
    route = f"/shared-tools/{tool['toolId']}"
    assert data(api.put(route, json={"auth": {"token": "second-secret"}}))["revision"] == 2
    assert api.put(route, json={**tool, "path": "/lost"}).status_code == 409

    revisions = Revision.unscoped.filter(tool_id=tool["toolId"]).order_by("number")
    assert [(row.event, row.changed) for row in revisions] == [
        ("created", []),
        ("updated", ["auth"]),
    ]
    trail = list_audit_entries(tenant.actor).filter(subject_id=tool["toolId"]).order_by("id")
    assert [row.action for row in trail] == ["tool.created", "tool.updated"]
    assert "-secret" not in str([*revisions.values(), *trail.values()])


def test_a_passed_test_holds_until_the_request_changes(api, endpoint):
    route = f"/shared-tools/{api.add_tool(endpoint.url)['toolId']}"
    result = api.post(f"{route}/test", json={}).json()
    assert result["callId"].startswith("tool_test_")
    assert (result["request"]["url"], result["response"]["status"]) == (f"{endpoint.url}/", 200)
    assert data(api.patch(route, json={"toolDescription": "New"}))["verifiedAt"]
    assert data(api.patch(route, json={"path": "/v2"}))["verifiedAt"] is None


def test_verifying_sends_through_a_job_and_saves_nothing(api, endpoint):
    fields = {
        "baseUrl": endpoint.url,
        "parameterSchema": schema(a="integer"),
        "arguments": {"a": 1},
    }
    auth = {"type": "bearer", "token": "unsaved-secret"}
    result = api.post("/dynamic-tools/verify", json={**fields, "auth": auth}).json()
    assert (result["success"], result["request"]["body"]) == (True, '{"a":1}')
    assert endpoint.requests[0].headers["Authorization"] == "Bearer unsaved-secret"
    assert data(api.get("/shared-tools")) == data(api.get("/connections")) == []


def test_likely_mistakes_are_warnings(api):
    tool = api.add_tool(
        URL, bodyTemplate='{"k": "{{secrets.k}}"}', **properties(a={"type": "string"})
    )
    assert [warning.split()[0] for warning in tool["warnings"]] == ["a", "{{secrets.k}}", "a"]


def test_deleting_a_parent_deletes_its_descendants(api):
    parent = api.add_tool(URL)["toolId"]
    child = api.add_tool(URL, toolName="child", parentToolId=parent)["toolId"]
    api.add_tool(URL, toolName="grandchild", parentToolId=child)
    api.add_tool(URL, toolName="stranger")
    assert api.patch(f"/shared-tools/{parent}", json={"parentToolId": child}).status_code == 400
    data(api.delete(f"/shared-tools/{parent}"))
    assert [tool["toolName"] for tool in data(api.get("/shared-tools"))] == ["stranger"]


def test_lists_page_and_leave_out_inactive_tools(api):
    ids = [api.add_tool(URL, toolName=f"t{n}", isActive=n != 1)["toolId"] for n in range(4)]
    first = api.get("/shared-tools?limit=2").json()
    second = api.get(f"/shared-tools?limit=2&after={first['next']}").json()
    assert [tool["toolId"] for tool in first["data"] + second["data"]] == [ids[0], *ids[2:]]
    assert second["next"] is None
    assert len(data(api.get("/shared-tools?includeInactive=true"))) == 4
    assert "limit" in api.get("/shared-tools?limit=0").json()["errors"]


def test_inline_tools_are_listed_by_base_url(api, agent):
    for name, url in (("a", URL), ("b", "https://example.org"), ("c", URL)):
        api.add_tool(url, toolName=name, agentId=agent)
    groups = data(api.get(f"/dynamic-tools?agentId={agent}"))
    assert [[tool["toolName"] for tool in group["tools"]] for group in groups] == [
        ["a", "c"],
        ["b"],
    ]
    assert refusal(api.post("/dynamic-tools", json=TOOL)) == (400, "agentId is required")


def test_linking_has_its_exact_messages_and_warns_of_missing_variables(api, agent):
    link = {"toolId": api.add_tool(URL, path="/{{site}}")["toolId"]}
    route = f"/agents/{agent}/linked-tools"
    assert "site" in data(api.post(route, json=link), 201)["warnings"][0]
    assert refusal(api.post(route, json=link)) == (409, "Tool is already linked to this agent")
    assert refusal(api.post("/agents/agt_0/linked-tools", json=link)) == (404, "Agent not found")
    assert data(api.get("/shared-tools/assignments")) == {link["toolId"]: [agent]}

    data(api.delete(f"/shared-tools/{link['toolId']}"))
    assert data(api.get(route)) == data(api.get(f"/agents/{agent}"))["linkedToolIds"] == []
    assert refusal(api.post(route, json=link)) == (404, "Shared tool not found or has been deleted")


def test_assignments_are_replaced_all_or_nothing(api, agent):
    route, other = (
        f"/shared-tools/{api.add_tool(URL, agent)['toolId']}/assignments",
        api.add_agent(),
    )
    assert api.put(route, json={"agentIds": [other, "agt_0"]}).status_code == 404
    assert data(api.get(route))["agentIds"] == [agent]
    assert data(api.put(route, json={"agentIds": [other]}))["agentIds"] == [other]
