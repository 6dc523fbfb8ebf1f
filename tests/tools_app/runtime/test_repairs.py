"""Arguments and addresses as models and clients really send them."""

from tests.support.tenants import schema


def test_a_repaired_call_is_sent_once_and_its_log_names_the_repairs(api, agent, endpoint):
    size = {"type": "integer", "default": 2}
    parameters = {**schema(order_no="string", size=size), "required": ["size"]}
    api.add_tool(endpoint.url, agent, parameterSchema=parameters)
    first = api.invoke(agent, {"order_no": 48213, "toolCallId": "a"}, conversationId="c")
    again = api.invoke(agent, {"order_no": "48213", "size": 2}, conversationId="c")
    assert [each.json() for each in endpoint.requests] == [{"order_no": "48213", "size": 2}]
    assert again["repeated"]
    assert api.log(first)["notes"] == [
        "Repaired toolCallId: dropped, since the client added it",
        "Repaired order_no: a number read as text",
        "Repaired size: given its default",
    ]


def test_a_time_with_no_offset_is_refused_in_the_agents_zone(api, endpoint):
    agent = api.add_agent(timeZone="America/Chicago")
    start = {"type": "string", "format": "date-time"}
    api.add_tool(endpoint.url, agent, parameterSchema=schema(start=start))
    told = api.invoke(agent, {"start": "2031-06-11T15:00:00"})["result"]["fields"]["start"]
    assert "America/Chicago, which is -05:00" in told


def test_a_call_route_takes_a_last_slash(api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    listed = api.post(f"/agents/{agent}/mcp/", json=message).json()
    assert [tool["name"] for tool in listed["result"]["tools"]] == ["book"]
