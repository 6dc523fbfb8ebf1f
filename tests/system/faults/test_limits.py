"""What is at a limit goes through, and what is past it is refused with the reason.

A body's size and depth, a document's size and a reply's size are tested beside their routes.
"""

import pytest

from tests.support.tenants import data, schema


def refusal(response):
    return response.status_code, response.json()["message"]


def test_a_513th_tool_is_refused_whichever_way_it_comes(api, agent, endpoint):
    details = [{"name": f"tool_{number}"} for number in range(512)]
    data(api.patch(f"/agents/{agent}", json={"availableToolDetails": details}))
    shared = api.add_tool(endpoint.url)["toolId"]
    inline = {"toolName": "more", "toolDescription": "x", "mock": True, "agentId": agent}
    attempts = [
        api.post("/dynamic-tools", json=inline),
        api.post(f"/agents/{agent}/linked-tools", json={"toolId": shared}),
        api.put(f"/shared-tools/{shared}/assignments", json={"agentIds": [agent]}),
        api.patch(f"/agents/{agent}", json={"linkedToolIds": [shared]}),
    ]
    full = (400, "Front desk has 512 tools, the most that an agent can")
    assert [refusal(attempt) for attempt in attempts] == [full] * 4
    assert len(data(api.get(f"/agents/{agent}/tools"))) == 512


def as_openai(calls):
    return {"format": "openai", "calls": calls}


def as_vapi(calls):
    return {"message": {"type": "tool-calls", "toolCallList": calls}}


@pytest.mark.parametrize(("source", "wrap"), [("tool-calls", as_openai), ("vapi", as_vapi)])
def test_a_batch_of_129_is_refused_whole(api, agent, endpoint, source, wrap):
    api.add_tool(endpoint.url, agent, method="GET")
    function = {"name": "book", "arguments": "{}"}
    calls = [{"id": f"call_{n}", "type": "function", "function": function} for n in range(129)]

    status, message = refusal(api.post(f"/agents/{agent}/{source}", json=wrap(calls)))
    assert (status, "128" in message, endpoint.requests) == (400, True, [])
    assert api.post(f"/agents/{agent}/{source}", json=wrap(calls[:128])).status_code == 200
    assert len(endpoint.requests) == 128


def test_a_logged_body_is_cut_at_64_kb_and_marked_but_sent_whole(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, parameterSchema=schema(note="string"))
    logged = api.log(api.invoke(agent, {"note": "é" * 50_000}))["request"]["body"]
    kept, _, mark = logged.partition("…")
    assert 63_990 < len(kept.encode()) <= 64_000
    left_out = len(endpoint.requests[0].body) - len(kept.encode())
    assert mark == f" [truncated: {left_out} more bytes]"
    assert endpoint.requests[0].json() == {"note": "é" * 50_000}
