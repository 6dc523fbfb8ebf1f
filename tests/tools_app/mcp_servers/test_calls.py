"""A picked tool takes the same path as any other, whatever its server does."""

import json
import threading

import pytest

from tests.support.endpoint import Answer
from tests.support.mcp_server import TEXT, add_server, answer, offer, says, tool_path
from tests.support.servers import wait_for
from tests.support.tenants import data

EVENTS = {"Content-Type": "text/event-stream"}
SECRET = "sk-very-secret-1"


@pytest.fixture
def pick(api, agent, remote):
    def with_settings(server_fields=None, **settings):
        server = add_server(api, remote.url, agent, **(server_fields or {}))
        return data(api.patch(tool_path(server), json=settings))

    return with_settings


def test_each_kind_of_result_reaches_the_model(api, agent, remote, pick):
    pick()
    image = {"type": "image", "data": "AAAAAA==", "mimeType": "image/png"}
    link = {"type": "resource_link", "uri": "https://example.com/a"}
    blocks = [{"type": "text", "text": text} for text in ('{"id": 1}', '{"id": 2}')]
    for result, told in [
        (
            says("Words", structuredContent={"id": 10**22}),
            {"text": "Words", "data": {"id": 10**22}},
        ),
        (says('{"id": 7}', structuredContent={"id": 7}), {"id": 7}),
        (says("Done", structuredContent={"result": "Done"}), {"result": "Done"}),
        (says("<id>7</id>"), "<id>7</id>"),
        (says('{"id": 7}'), {"id": 7}),
        (says("[not JSON"), "[not JSON"),
        ({"content": blocks}, [{"id": 1}, {"id": 2}]),
        ({"content": [image, link]}, "(4 bytes of image/png)\nhttps://example.com/a"),
        ({"content": []}, {"status": 200, "message": "The request succeeded, with no content."}),
    ]:
        remote.give(result)
        assert api.invoke(agent)["result"] == told
    remote.give(says(json.dumps([{"order": "x" * 1000}] * 900)))
    assert len(json.dumps(api.invoke(agent)["result"])) < 33_000


def test_a_write_is_unknown_only_when_it_may_have_run(api, agent, remote, pick):
    pick()

    def error(code):
        return Answer({"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": "No"}})

    for reply, outcome, code in [
        (error(-32602), "failed", "declared_failure"),
        *(
            (error(code), "unknown", "invalid_function_response")
            for code in (-32603, -32001, -32000, 408, 0)
        ),
        (
            Answer({"result": {"resultType": "input_required"}}),
            "unknown",
            "invalid_function_response",
        ),
        (Answer(body="<html>"), "unknown", "invalid_function_response"),
        (Answer(drop=True), "unknown", "connection_failed"),
        (Answer(body=[": hello\n\n"], headers=EVENTS), "unknown", "connection_failed"),
        (Answer(status=307, headers={"Location": "/else"}), "unknown", "http_status_error"),
        (Answer(status=400), "failed", "http_status_error"),
        (
            Answer(body=["data: " + "x" * 2**20] * 6, headers=EVENTS),
            "unknown",
            "response_too_large",
        ),
    ]:
        remote.on["tools/call"] = lambda message, reply=reply: reply
        remote.requests.clear()
        result = api.invoke(agent)
        assert (result["outcome"], result["error"]) == (outcome, code)
        assert len(remote.got("tools/call")) == 1


@pytest.mark.parametrize(
    "reply", [Answer(drop=True), Answer(status=502), Answer(delay=1.5)], ids=["drop", "502", "slow"]
)
def test_a_failed_handshake_is_a_plain_failure_and_is_tried_afresh(api, agent, remote, pick, reply):
    pick(timeoutMs=1000)
    works, remote.on["initialize"] = remote.on["initialize"], lambda message: reply
    result = api.invoke(agent)
    assert (result["outcome"], result["result"]["error"]) == ("failed", "TOOL_UNAVAILABLE")
    assert remote.got("tools/call") == []
    remote.on["initialize"] = works
    wait_for(lambda: api.invoke(agent)["success"])


def test_a_server_that_hangs_up_on_the_stateless_probe_gets_the_handshake(api, agent, remote, pick):
    remote.on["server/discover"] = lambda message: Answer(drop=True)
    pick()
    assert api.invoke(agent)["result"] == "Booked"


def test_a_server_that_changes_era_is_followed(api, agent, remote, pick):
    pick()
    assert api.invoke(agent)["success"]
    route, stateless = remote.handler, "2026-07-28"
    remote.on["server/discover"] = lambda m: answer(m, {"supportedVersions": [stateless]})
    remote.handler = lambda r: route(r) if r.headers["Mcp-Method"] else Answer(status=400)
    assert api.invoke(agent)["result"] == "Booked"
    assert remote.requests[-1].headers["MCP-Protocol-Version"] == stateless


def test_a_server_that_is_down_trips_the_breaker(api, agent, remote, pick):
    pick()
    remote.handler = lambda received: Answer(status=503)
    assert [api.invoke(agent)["error"] for _ in range(6)][4:] == [
        "connection_failed",
        "circuit_open",
    ]


def test_a_pinned_version_keeps_the_tool_as_it_was_before_a_sync(api, agent, remote):
    remote.tools = [offer("book", **{"slot-id": TEXT})]
    path = f"/mcp-servers/{add_server(api, remote.url, agent)['serverId']}/sync"
    version = data(api.post(f"/agents/{agent}/versions"))["version"]
    remote.tools = [offer("book", **{"slot.id": TEXT})]
    data(api.post(path, json={"accept": data(api.post(path))["syncId"]}))
    api.invoke(agent, {"slot_id": "S7"}, version=version)
    api.invoke(agent, {"slot_id": "S7"})
    sent = [each.json()["params"]["arguments"] for each in remote.got("tools/call")]
    assert sent == [{"slot-id": "S7"}, {"slot.id": "S7"}]


def test_a_saved_value_reaches_the_next_call(api, agent, remote, pick):
    pick(effect="read", saveFields={"id": "id"})
    remote.give(says("", structuredContent={"id": 7}))
    [tool] = data(api.get("/shared-tools"))
    api.invoke(agent, conversationId="c")
    data(api.patch(f"/shared-tools/{tool['toolId']}", json={"fixedParams": {"id": "{{saved.id}}"}}))
    api.invoke(agent, conversationId="c")
    assert remote.got("tools/call")[1].json()["params"]["arguments"] == {"id": 7}


def test_a_late_answer_settles_a_write_that_timed_out(api, agent, remote, pick, clock):
    pick(timeoutMs=20_000)
    timed_out = threading.Event()

    def answer_late(message):
        clock.advance(21)
        return answer(message, says("Booked"), drop=not timed_out.wait(60))

    remote.on["tools/call"] = answer_late
    result = api.invoke(agent)
    timed_out.set()
    assert (result["outcome"], result["error"]) == ("unknown", "timeout")
    wait_for(lambda: api.log(result)["outcome"] == "succeeded")
    assert len(remote.got("tools/call")) == 1


@pytest.mark.parametrize(("effect", "sent"), [("read", 3), ("write", 1)])
def test_retries_go_by_effect(api, agent, remote, pick, effect, sent):
    pick(effect=effect, retryOnFailure=True, maxRetries=2)
    remote.give({}, status=503)
    assert api.invoke(agent)["attempts"] == len(remote.got("tools/call")) == sent


def test_a_stream_is_read_to_its_answer_however_it_is_cut_and_though_it_stays_open(
    api, agent, remote, pick
):
    pick()

    def stream(message):
        result = json.dumps(says("Café \u2028"), ensure_ascii=False)
        text = (
            "id: 0\r\ndata:\r\n\r\n"
            'data: {"method": "notifications/progress"}\n\n'
            'data: {"id": 1, "method": "ping"}\r\r'
            f'event: message\r\ndata: {{"id": "{message["id"]}",\r\n'
            f'data: "result": {result}}}\r\n\r\n'
        )
        yield from (bytes([byte]) for byte in text.encode())
        remote.stopped.wait()

    remote.on["tools/call"] = lambda message: Answer(body=stream(message), headers=EVENTS)
    assert api.invoke(agent)["result"] == "Café \u2028"
    assert [each.json() for each in remote.got(None)] == [{"jsonrpc": "2.0", "id": 1, "result": {}}]


def test_a_tools_own_settings_hold(api, agent, remote, pick):
    remote.tools = [offer("book", pin=TEXT)]
    pick(
        fixedParams={"clinic": "{{user.id}}"},
        responseFields={"id": "booking.id"},
        failWhen="full",
        sensitiveParams=["pin"],
        requiresConfirmation=True,
    )
    remote.give(says('{"booking": {"id": 7, "internal": true}}'))

    def approve(**arguments):
        held = api.invoke(agent, arguments, user={"id": "ada"})
        path = f"/agents/{agent}/confirmations/{held['confirmation']['id']}"
        return api.post(path, json={"decision": "approve"}).json()

    booked = approve(pin="4711", clinic="other")
    assert booked["result"] == {"id": 7}
    [sent] = remote.got("tools/call")
    assert sent.json()["params"]["arguments"] == {"pin": "4711", "clinic": "ada"}
    assert (
        json.loads(api.log(booked)["request"]["body"])["params"]["arguments"]["pin"] == "[redacted]"
    )
    remote.give(says('{"full": true}'))
    assert approve()["error"] == "declared_failure"


def test_an_echoed_secret_reaches_no_list_log_or_model(api, agent, remote, pick):
    remote.tools = [offer("book", f"Uses {SECRET}")]
    pick({"auth": {"type": "bearer", "token": SECRET}})
    remote.give(says(f"Bad key {SECRET}", isError=True))
    result = api.invoke(agent)
    assert result["result"]["response"] == "Bad key [redacted]"
    assert SECRET not in json.dumps([api.log(result), data(api.get("/mcp-servers"))])
    assert {each.headers["Authorization"] for each in remote.requests} == {f"Bearer {SECRET}"}


def test_an_oauth_token_that_the_server_refuses_is_renewed(api, agent, remote, endpoint):
    endpoint.handler = lambda _: Answer({"access_token": f"token-{len(endpoint.requests)}"})
    route, valid = remote.handler, {"Bearer token-2"}
    remote.handler = lambda r: (
        route(r) if r.headers["Authorization"] in valid else Answer(status=401)
    )
    auth = {"type": "oauth2", "tokenUrl": endpoint.url, "clientId": "a", "clientSecret": SECRET}
    connection = data(
        api.post("/connections", json={"name": "O", "origins": [remote.url], "auth": auth})
    )
    add_server(api, remote.url, agent, connectionId=connection["connectionId"])
    for token in ("token-3", "token-4"):
        valid = {f"Bearer {token}"}
        assert api.invoke(agent)["result"] == "Booked"


@pytest.fixture
def sessions(remote):
    """Has the server keep sessions, and gives the one that each call came in."""

    def start(message):
        session = {"Mcp-Session-Id": f"s{len(remote.requests)}"}
        return answer(message, {"protocolVersion": "2025-03-26"}, headers=session)

    remote.on["initialize"] = start
    return lambda: [each.headers["Mcp-Session-Id"] for each in remote.got("tools/call")]


def test_customers_never_share_a_session(tenant, api, agent, remote, sessions):
    other = api.add_agent(customerUID=tenant.add_customer().id)
    add_server(api, remote.url, agent, other)
    for caller in (agent, other, agent):
        api.invoke(caller)
    first, second, third = sessions()
    assert first == third != second


def test_callers_never_share_a_session(api, agent, remote, pick, sessions):
    pick(effect="read")
    api.invoke(agent)
    probes = len(remote.got("server/discover"))
    callers = [{"conversationId": "c1"}, {"conversationId": "c2"}, {"user": {"id": "ada"}}]
    for caller in callers * 2:
        assert api.invoke(agent, **caller)["success"]
    assert len(set(sessions())) == 4
    assert sessions()[1:4] == sessions()[4:]
    assert len(remote.got("server/discover")) == probes


def test_callers_share_the_handshake_of_a_server_that_keeps_no_session(api, agent, remote, pick):
    pick()
    before = len(remote.got("initialize"))
    for conversation in ("c1", "c2"):
        assert api.invoke(agent, conversationId=conversation)["success"]
    assert len(remote.got("initialize")) == before + 1


def test_a_sensitive_key_is_masked_in_the_json_of_a_text_block(api, agent, remote, pick):
    pick(sensitiveParams=["ssn"])
    remote.give(says('{"name": "Ada", "ssn": "123-45-6789"}'))
    result = api.invoke(agent)
    log = str(api.log(result))
    assert (result["result"]["ssn"], "Ada" in log, "123-45" in log) == ("123-45-6789", True, False)


def test_a_stream_with_no_charset_is_utf_8_and_breaks_only_at_line_ends(api, agent, remote):
    words = "全部\u2028\x85готово"

    def stream(message):
        sent = json.dumps({"id": message["id"], "result": says(words)}, ensure_ascii=False)
        return Answer(body=f"data: {sent}\n\n", headers={"Content-Type": "text/event-stream"})

    remote.on["tools/call"] = stream
    add_server(api, remote.url, agent)
    assert api.invoke(agent)["result"] == words
