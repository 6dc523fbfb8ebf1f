import pytest

from oktivo.core.formats import MODEL_FORMATS
from tests.support.callers import HANDSHAKE, MODERN, call_through
from tests.support.tenants import data, schema


@pytest.mark.parametrize("source", ["api", *MODEL_FORMATS, HANDSHAKE, MODERN, "vapi", "retell"])
def test_every_route_checks_holds_suppresses_repeats_and_logs_alike(source, api, agent, endpoint):
    endpoint.reply({"booked": 10**22 + 1})
    slot = schema("slot", slot="integer")
    api.add_tool(endpoint.url, agentId=agent, parameterSchema=slot)
    api.add_tool(endpoint.url, agentId=agent, toolName="refund", requiresConfirmation=True)

    def call(name, arguments, conversation="one"):
        return call_through(source, api, agent, name, arguments, conversation)

    refused = call("book", {"slot": "soon"})
    assert (refused["error"], list(refused["fields"])) == ("INVALID_ARGUMENTS", ["slot"])
    assert call("refund", {})["error"] == "AWAITING_APPROVAL"
    assert endpoint.requests == []

    assert call("book", {"slot": 7}) == {"booked": 10**22 + 1}
    assert "alreadyDone" in call("book", {"slot": "7"})
    assert [request.json() for request in endpoint.requests] == [{"slot": 7}]
    assert call("book", {"slot": 7}, "two") == {"booked": 10**22 + 1}
    assert len(endpoint.requests) == 2

    logs = data(api.get("/dynamic-tool-logs"))
    assert {log["source"] for log in logs} == {"mcp" if source in (HANDSHAKE, MODERN) else source}
    assert sorted((log["conversationId"], log["toolName"], log["outcome"]) for log in logs) == [
        ("one", "book", "failed"),
        ("one", "book", "succeeded"),
        ("one", "book", "succeeded"),
        ("one", "refund", "held"),
        ("two", "book", "succeeded"),
    ]
