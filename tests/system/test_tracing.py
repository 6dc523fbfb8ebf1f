"""Spans, as a collector on loopback receives them."""

import asyncio
import socket
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags, use_span

from oktivo.client import AsyncOktivo, Oktivo
from tests.support.endpoint import Endpoint
from tests.support.mcp_server import Scripted, add_server
from tests.support.model import call
from tests.support.servers import Server, wait_for
from tests.support.sites import Site
from tests.support.tenants import Api, schema

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"
TRACED = {"traceparent": TRACEPARENT}
MODERN = "2026-07-28"


def read_spans(collector):
    return [
        SimpleNamespace(
            name=span.name,
            service={a.key: a.value.string_value for a in sent.resource.attributes}["service.name"],
            parent=(span.trace_id.hex(), span.parent_span_id.hex()),
            traceparent=f"00-{span.trace_id.hex()}-{span.span_id.hex()}",
            is_error=span.status.code == span.status.STATUS_CODE_ERROR,
            attributes={a.key: a.value.ListFields()[0][1] for a in span.attributes},
        )
        for request in collector.requests
        for sent in ExportTraceServiceRequest.FromString(request.body).resource_spans
        for scope in sent.scope_spans
        for span in scope.spans
    ]


def wait_for_spans(collector, count=1):
    wait_for(lambda: len(read_spans(collector)) >= count)
    return read_spans(collector)


@pytest.fixture(scope="module")
def tracing(django_db_setup):
    with Endpoint() as collector:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "10"}
        with Server(**env) as server:
            yield collector, server


@pytest.fixture
def collector(tracing):
    tracing[0].requests.clear()
    return tracing[0]


@pytest.fixture
def traced(tracing, api):
    return Api(tracing[1], api.token)


def call_over_mcp(api, agent, name="book", version="2025-11-25", headers=(), **meta):
    headers = {**dict(headers), "MCP-Protocol-Version": version, "Accept": "*/*"}
    if version == MODERN:
        headers |= {"Mcp-Method": "tools/call", "Mcp-Name": name}
        meta["io.modelcontextprotocol/protocolVersion"] = version
        meta["io.modelcontextprotocol/clientCapabilities"] = {}
    params = {"name": name, "arguments": {}, "_meta": meta}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return api.post(f"/agents/{agent}/mcp", json=message, headers=headers)


def post(path, body):
    return lambda api, agent: api.post(f"/agents/{agent}/{path}", json=body, headers=TRACED)


CALL = {"id": "one", "type": "function", "function": {"name": "book", "arguments": "{}"}}
ROUTES = {
    "invoke": post("invoke", {"toolName": "book"}),
    "vapi": post("vapi", {"message": {"type": "tool-calls", "toolCallList": [CALL]}}),
    "retell": post("retell", {"name": "book", "args": {}, "call": {"call_id": "one"}}),
    "elevenlabs": post("elevenlabs/book", {}),
    "mcp meta": lambda *to: call_over_mcp(*to, **TRACED),
    "mcp header": lambda *to: call_over_mcp(*to, headers=TRACED, traceparent=7),
    "modern mcp meta": lambda *to: call_over_mcp(*to, version=MODERN, **TRACED),
    "modern mcp header": lambda *to: call_over_mcp(*to, version=MODERN, headers=TRACED),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_call_is_one_span_under_its_callers_and_over_the_endpoints(
    traced, agent, endpoint, collector, route
):
    traced.add_tool(endpoint.url, agent)
    ROUTES[route](traced, agent).raise_for_status()
    [span] = wait_for_spans(collector)
    assert (span.name, span.service, span.is_error) == ("execute_tool book", "oktivo", False)
    assert span.parent == (TRACE, PARENT)
    log = traced.log({"logId": span.attributes["oktivo.log.id"]})
    assert endpoint.requests[0].headers["traceparent"] == f"{span.traceparent}-01"
    assert log["traceparent"] == f"{span.traceparent}-01"


@pytest.mark.parametrize("headers", [{}, {"traceparent": f"00-{TRACE}-nonsense"}])
def test_a_call_with_no_sound_parent_starts_a_trace(traced, agent, endpoint, collector, headers):
    traced.add_tool(endpoint.url, agent)
    ROUTES["invoke"](traced, agent)
    wait_for_spans(collector)
    traced.headers.update(headers)
    assert traced.invoke(agent)["success"]
    trace, parent = wait_for_spans(collector, 2)[1].parent
    assert (trace != TRACE, parent) == (True, "")


def test_no_argument_result_or_secret_reaches_the_collector(traced, agent, endpoint, collector):
    auth = {"type": "bearer", "token": "planted-token"}
    traced.add_tool(
        f"{endpoint.url}/planted", agent, auth=auth, parameterSchema=schema(name="string")
    )
    endpoint.reply({"error": "planted reply"}, status=422)
    # The MCP SDK's own span would have this name in it, and the refusal's message.
    call_over_mcp(traced, agent, "planted_name", MODERN)
    traced.invoke(agent, {"name": "planted"}, conversationId="planted", user={"id": "planted"})
    absent, refused = wait_for_spans(collector, 2)
    assert absent.attributes["error.type"] == "tool_not_found"
    assert (refused.is_error, refused.attributes["error.type"]) == (True, "http_status_error")
    assert not any(b"planted" in request.body for request in collector.requests)


def test_an_approved_call_goes_on_in_its_first_trace(traced, agent, endpoint, collector):
    traced.add_tool(endpoint.url, agent, requiresConfirmation=True)
    held = ROUTES["invoke"](traced, agent).json()["confirmation"]["id"]
    traced.post(f"/agents/{agent}/confirmations/{held}", json={"decision": "approve"})
    first, second = wait_for_spans(collector, 2)
    assert (first.attributes["oktivo.outcome"], first.is_error) == ("held", False)
    assert "-".join(["00", *second.parent]) == first.traceparent
    assert TRACE in endpoint.requests[0].headers["traceparent"]


def test_an_mcp_server_is_told_the_trace_with_no_new_handshake(traced, agent, collector):
    with Scripted() as remote:
        add_server(traced, remote.url, agent)
        traced.invoke(agent)
        handshakes = len(remote.got("initialize"))
        ROUTES["invoke"](traced, agent)
    expected = f"{wait_for_spans(collector, 2)[1].traceparent}-01"
    sent = remote.got("tools/call")[1]
    assert sent.headers["traceparent"] == sent.json()["params"]["_meta"]["traceparent"] == expected
    assert len(remote.got("initialize")) == handshakes


def test_a_chats_calls_are_in_its_trace_and_its_words_are_not(traced, endpoint, collector, model):
    agent = traced.add_agent(model=model.fields(traced, "anthropic"))
    traced.add_tool(endpoint.url, agent)
    model.will(call("book"), "planted")
    post("chat", {"message": "planted", "conversationId": "one"})(traced, agent)
    [span] = wait_for_spans(collector)
    assert span.parent == (TRACE, PARENT)
    assert not any(b"planted" in request.body for request in collector.requests)


def test_the_python_clients_pass_on_their_callers_span(traced, tracing, endpoint, collector, model):
    agent, access = traced.add_agent(model=model.fields(traced)), (tracing[1].url, traced.token)
    traced.add_tool(endpoint.url, agent, method="GET")
    model.will(call("book"), "Done", call("book"), "Done")

    async def use_async_client():
        async with AsyncOktivo(*access) as client:
            await client.invoke(agent, "book")
            return [event async for event in client.stream(agent, "Hi")]

    own = SpanContext(int(TRACE, 16), int(PARENT, 16), False, TraceFlags(TraceFlags.SAMPLED))
    with Oktivo(*access) as client:
        with use_span(NonRecordingSpan(own)):
            client.invoke(agent, "book")
            list(client.stream(agent, "Hi"))
            asyncio.run(use_async_client())
        client.invoke(agent, "book")
    parents = [span.parent[1] for span in wait_for_spans(collector, 5)]
    assert parents == [PARENT] * 4 + [""]


def test_the_page_of_a_call_shows_its_trace(traced, agent, endpoint, collector, site):
    traced.add_tool(endpoint.url, agent, logBodies=False)
    result = ROUTES["invoke"](traced, agent).json()
    wait_for_spans(collector)
    assert TRACE in site.get(f"/logs/{result['logId']}").text


def test_switched_off_nothing_is_passed_on_or_kept(api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    result = ROUTES["invoke"](api, agent).json()
    assert "traceparent" not in endpoint.requests[0].headers
    assert "traceparent" not in api.log(result)


def test_the_last_spans_are_sent_on_stopping(api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    with Endpoint() as collector:
        env = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": collector.url, "OTEL_SERVICE_NAME": "tools"}
        with Server(**env, OTEL_BSP_SCHEDULE_DELAY="600000") as server:
            Api(server, api.token).invoke(agent)
        assert [span.service for span in wait_for_spans(collector)] == ["tools"]


def test_a_worker_sends_its_last_spans_on_stopping(endpoint, redis_url, tmp_path):
    with Endpoint() as collector, Site(tmp_path, OKTIVO_REDIS_URL=redis_url) as site:
        site.set_up()
        _, api = site.open()
        site.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url
        site.env["OTEL_BSP_SCHEDULE_DELAY"] = "600000"
        worker = site.start("worker")
        tool = {"baseUrl": endpoint.url, "method": "GET"}
        wait_for(lambda: api.post("/dynamic-tools/verify", json=tool).json()["success"])
        worker.stop()
        assert [span.name for span in read_spans(collector)] == ["execute_tool unsaved_tool"]


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_collector_that_never_answers_holds_up_no_call_nor_the_stop(
    api, agent, endpoint, protocol
):
    api.add_tool(endpoint.url, agent)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = Server(
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}",
            OTEL_EXPORTER_OTLP_PROTOCOL=protocol,
            OTEL_EXPORTER_OTLP_TIMEOUT="600000",
            OTEL_BSP_SCHEDULE_DELAY="10",
        )
        with server:
            Api(server, api.token).invoke(agent)
            with silent.accept()[0]:
                assert Api(server, api.token).invoke(agent)["success"]
                server.process.terminate()
                # The SDK alone would wait 30 s.
                server.process.join(20)
                assert not server.process.is_alive()
