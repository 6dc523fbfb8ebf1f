from tests.support.tenants import data, schema


def test_a_tool_is_defined_attached_listed_called_and_logged(api, agent, endpoint):
    endpoint.reply({"order": {"status": "shipped", "cost": 12}})
    api.add_tool(
        endpoint.url,
        agent,
        toolName="lookup_order",
        method="GET",
        path="/orders/{{id}}",
        parameterSchema=schema("id", id="string"),
        auth={"type": "bearer", "token": "tok-1234567890"},
        responseFields={"status": "order.status"},
    )

    listing = api.get(f"/agents/{agent}/tools")
    assert [tool["toolName"] for tool in data(listing)] == ["lookup_order"]
    assert endpoint.url not in listing.text

    result = api.invoke(agent, {"id": "A7"}, "lookup_order")
    assert (result["outcome"], result["result"]) == ("succeeded", {"status": "shipped"})
    assert endpoint.requests[0].target == "/orders/A7"
    assert endpoint.requests[0].headers["Authorization"] == "Bearer tok-1234567890"

    [log] = data(api.get("/dynamic-tool-logs"))
    assert log["logId"] == result["logId"]
    assert (log["toolName"], log["agentName"], log["isShared"]) == (
        "lookup_order",
        "Front desk",
        True,
    )
    assert log["request"]["headers"]["Authorization"] == "Bearer [redacted]"
    assert log["response"]["body"]["order"]["cost"] == 12


def test_the_openapi_document_describes_the_call_routes_and_the_management_api(api):
    document = api.get("/schema").json()
    assert "post" in document["paths"]["/api/v1/agents/{agentId}/invoke"]
    assert set(document["paths"]["/api/v1/shared-tools/{toolId}"]) == {
        "get",
        "put",
        "patch",
        "delete",
    }
    assert "swagger-ui-bundle.js" in api.get("/docs").text


def test_a_write_is_verified_tested_held_approved_and_not_repeated(api, agent, endpoint):
    assert api.post("/dynamic-tools/verify", json={"baseUrl": endpoint.url}).json()["success"]
    tool = api.add_tool(endpoint.url, agent, requiresConfirmation=True, kind="webhook")
    assert api.post(f"/shared-tools/{tool['toolId']}/test", json={}).json()["success"]

    held = api.invoke(agent, conversationId="c")
    assert (held["outcome"], len(endpoint.requests)) == ("held", 2)
    route = f"/agents/{agent}/confirmations/{held['confirmation']['id']}"
    assert api.post(route, json={"decision": "approve"}).json()["success"]
    assert api.invoke(agent, conversationId="c")["repeated"]
    assert len(endpoint.requests) == 3
