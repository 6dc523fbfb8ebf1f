import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.endpoint import Answer
from tests.support.tenants import data, schema

USER = {"id": "u1", "name": "Ada", "role": "patient"}
CONTEXT = {"user": {**USER, "auth_token": "adas-own-token"}, "callId": "c1", "conversationId": "c"}
FIELDS = {"parameterSchema": schema(slot="string"), "fixedParams": {"by": "{{user.id}}"}}
INPUT = {"slot": "S7", "by": "u1"}


def answer_function(request):
    return Answer({"tool_call_id": request.json()["tool_call_id"], "result": [1]})


def test_a_webhook_gets_its_envelope_without_the_users_secrets(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, kind="webhook", **FIELDS)
    assert api.invoke(agent, {"slot": "S7"}, **CONTEXT)["result"] == {"ok": True}
    assert endpoint.requests[0].json() == {"tool": "book", "input": INPUT, "user": USER}


def test_a_get_webhook_has_its_input_in_the_query_and_must_answer_json(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, kind="webhook", method="GET", **FIELDS)
    endpoint.reply(body="Accepted")
    assert api.invoke(agent, {"slot": "S7"}, **CONTEXT)["error"] == "invalid_json_response"
    assert (endpoint.requests[0].target, endpoint.requests[0].body) == ("/?slot=S7&by=u1", b"")


@pytest.mark.parametrize("kind", ["function", "local"])
def test_a_function_gets_its_envelope_and_must_answer_for_that_call(api, endpoint, kind):
    agent = api.add_agent(toolCallbackUrl=endpoint.url)
    api.add_tool(endpoint.url if kind == "function" else "", agent, kind=kind, **FIELDS)
    endpoint.handler = answer_function
    assert api.invoke(agent, {"slot": "S7"}, **CONTEXT)["result"] == [1]
    assert endpoint.requests[0].json() == {
        "version": "1",
        "tool_call_id": "c1",
        "name": "book",
        "arguments": INPUT,
        "conversation_id": "c",
    }
    endpoint.reply({"tool_call_id": "another", "result": 1})
    wrong = api.invoke(agent, user=USER)
    assert (wrong["outcome"], wrong["error"]) == ("unknown", "invalid_function_response")


def test_a_local_tool_needs_chat_or_a_callback(api):
    agent = api.add_agent(availableToolDetails=[{"name": "book"}])
    assert api.invoke(agent, {"anything": 1})["error"] == "channel_not_supported"


def test_signatures_verify_and_survive_a_rotation(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, kind="webhook")

    def is_signed_by(secret):
        api.invoke(agent)
        request = endpoint.requests[-1]
        try:
            return bool(Webhook(secret).verify(request.body, dict(request.headers)))
        except WebhookVerificationError:
            return False

    first = data(api.get("/signing-secret"))["secret"]
    assert is_signed_by(first)
    second = data(api.post("/signing-secret/rotate"))["secret"]
    assert (is_signed_by(first), is_signed_by(second)) == (True, True)
    data(api.post("/signing-secret/rotate"))
    assert (is_signed_by(first), is_signed_by(second)) == (False, True)


def test_a_mock_sends_nothing_and_says_what_it_is(api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, mock=True, mockResponse={"id": 1}, **FIELDS)
    assert api.invoke(agent, {"slot": "S7"}, **CONTEXT)["result"] == {
        "success": True,
        "mock": True,
        "result": {"id": 1},
        "params": INPUT,
        "user": USER,
    }
    assert endpoint.requests == []
    data(api.patch(f"/shared-tools/{tool['toolId']}", json={"mock": False}))
    assert api.invoke(agent, {"slot": "S7"}, **CONTEXT)["result"] == {"ok": True}


def test_transfer_call_names_its_target_with_or_without_dynamic_tools(api, tenant):
    customer = tenant.add_customer(features=["ivr_call_transfer"])
    transfers = [{"name": "Billing", "number": "+1 (415) 555-0123", "digit": 2}]
    agent = api.add_agent(customerUID=customer.id, transfers=transfers)
    result = api.invoke(agent, {"target": "Billing"}, "transfer_call")["result"]
    assert result == {"action": "transfer", "target": "Billing", "number": "+14155550123"}
    assert api.invoke(agent, {"target": "+1900"}, "transfer_call")["error"] == "invalid_arguments"
