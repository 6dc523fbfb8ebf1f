"""One organization's load, and clients that stall, leave room for everyone else."""

import resource
import selectors
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import pytest

from oktivo.core.errors import Unavailable
from tests.support.endpoint import Answer, Endpoint
from tests.support.servers import Server, wait_for
from tests.support.tenants import PASSWORD, Api, Tenant, data
from tools_app.runtime.capacity import Capacity

# With this many open files, a process has 50 places for calls and 150 for connections.
FILES, PLACES = 342, 50
IMPORT = "/api/v1/shared-tools/import/openapi"


@pytest.fixture(scope="module")
def small(django_db_setup):
    limit_files = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (FILES // 2, FILES))
    with Server(prepare=limit_files) as running:
        yield running


@pytest.fixture
def hanging():
    with Endpoint() as endpoint:
        endpoint.released = threading.Event()
        endpoint.handler = lambda _: Answer(status=200 if endpoint.released.wait(60) else 500)
        yield endpoint
        endpoint.released.set()


def add_agent(server, endpoint, **fields):
    api = Tenant(server).api
    agent = api.add_agent()
    api.add_tool(endpoint.url, agent, **{"method": "GET", "timeoutMs": 30_000, **fields})
    return api, agent


def call(api, agent, name="book"):
    return api.post(f"/agents/{agent}/invoke", json={"toolName": name})


def call_until_refused(api, agent):
    with ThreadPoolExecutor(60) as pool:
        return list(pool.map(lambda _: call(api, agent), range(60)))


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=30)


def head(path, size, *headers):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {size}", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def fill(capacity, *owners):
    places = []
    with suppress(Unavailable):
        while True:
            places.append(capacity.admit(owners))
    return places


def test_a_lone_owner_gets_nine_tenths_and_five_greedy_ones_leave_room():
    capacity = Capacity(2000)
    shares = [len(fill(capacity, name)) for name in "abcde"]
    assert 1800 <= shares[0] < 1900
    assert all(shares)
    assert fill(capacity, "newcomer")


def test_owners_that_both_want_more_end_up_with_equal_shares():
    capacity = Capacity(2000)
    first, second = fill(capacity, "a"), []
    for _ in range(2000):
        capacity.give_back(first.pop())
        second += fill(capacity, "b")
        first += fill(capacity, "a")
    assert min(len(first), len(second)) > 900


def test_the_limit_on_open_files_is_raised_at_start(small):
    assert resource.prlimit(small.process.pid, resource.RLIMIT_NOFILE) == (FILES, FILES)


def test_a_hanging_endpoint_leaves_room_for_other_tools_and_organizations(small, hanging, endpoint):
    (api, agent), other = add_agent(small, hanging), add_agent(small, endpoint)
    api.add_tool(endpoint.url, agent, toolName="healthy", method="GET")
    calls = [{"type": "tool_use", "id": f"c{n}", "name": "book", "input": {}} for n in range(128)]
    with ThreadPoolExecutor(1) as pool:
        batch = {"format": "anthropic", "calls": calls}
        waiting = pool.submit(api.post, f"/agents/{agent}/tool-calls", json=batch)
        try:
            wait_for(lambda: len(hanging.requests) >= 45)
            refused, served = call(api, agent), [call(*other), call(api, agent, "healthy")]
        finally:
            hanging.released.set()
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert "kept for others" in refused.json()["message"]
    assert [each.json()["success"] for each in served] == [True, True]
    assert waiting.result().text.count("kept for others") == 128 - len(hanging.requests)
    assert waiting.result().headers["Retry-After"] == "1"
    assert call(api, agent).json()["success"]


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [({"answerAfterMs": 500}, "pending"), ({"method": "POST", "timeoutMs": 1000}, "unknown")],
)
def test_a_call_that_goes_on_after_its_answer_keeps_its_place(small, hanging, fields, outcome):
    api, agent = add_agent(small, hanging, **fields)
    taken = [each.json() for each in call_until_refused(api, agent) if each.status_code == 200]
    assert outcome in {each["outcome"] for each in taken}
    assert call(api, agent).status_code == 503
    hanging.released.set()
    wait_for(lambda: call(api, agent).status_code == 200)


def test_waiting_for_a_result_takes_a_place(small, hanging, endpoint):
    (api, agent), other = add_agent(small, hanging, answerAfterMs=500), add_agent(small, endpoint)
    path = f"/agents/{agent}/calls/{api.invoke(agent)['logId']}?wait=30"
    with ThreadPoolExecutor(60) as pool:
        polls = [pool.submit(api.get, path) for _ in range(60)]
        try:
            wait_for(lambda: any(poll.done() for poll in polls))
            assert call(*other).json()["success"]
        finally:
            hanging.released.set()
    assert {poll.result().status_code for poll in polls} == {200, 503}


@contextmanager
def filled(server, endpoint):
    """Hanging calls take every place. That needs several organizations."""
    with ThreadPoolExecutor(PLACES) as pool:
        try:
            while len(endpoint.requests) < PLACES:
                api, agent = add_agent(server, endpoint)
                while len(endpoint.requests) < PLACES and _is_taken(pool, endpoint, api, agent):
                    pass
            yield
        finally:
            endpoint.released.set()


def _is_taken(pool, endpoint, api, agent):
    before, sent = len(endpoint.requests), pool.submit(call, api, agent)
    wait_for(lambda: sent.done() or len(endpoint.requests) > before)
    return not sent.done()


def call_over_mcp(api, agent, version):
    headers = {"MCP-Protocol-Version": version, "Mcp-Method": "tools/call", "Mcp-Name": "book"}
    meta = {"protocolVersion": version, "clientCapabilities": {}}
    meta = {f"io.modelcontextprotocol/{name}": value for name, value in meta.items()}
    params = {"name": "book", "arguments": {}, "_meta": meta}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return api.post(f"/agents/{agent}/mcp", json=message, headers={**headers, "Accept": "*/*"})


def test_every_route_of_a_full_server_says_when_to_try_again(small, hanging, endpoint, model):
    api = Tenant(small).api
    agent = api.add_agent(model=model.fields(api))
    api.add_tool(endpoint.url, agent, method="GET")
    api.add_tool(endpoint.url, agent, toolName="pay", requiresConfirmation=True)
    held = api.invoke(agent, toolName="pay")["confirmation"]["id"]
    model.will("Hello")
    vapi_call = {"id": "one", "function": {"name": "book", "arguments": "{}"}}
    bodies = {
        f"confirmations/{held}": {"decision": "approve"},
        "chat": {"message": "Hi", "conversationId": "one"},
        "vapi": {"message": {"type": "tool-calls", "toolCallList": [vapi_call]}},
        "retell": {"name": "book", "args": {}},
        "elevenlabs/book": {},
    }

    def send_all():
        answers = [api.post(f"/agents/{agent}/{path}", json=body) for path, body in bodies.items()]
        answers += [call_over_mcp(api, agent, version) for version in ("2025-11-25", "2026-07-28")]
        return [(each.status_code, each.headers.get("Retry-After")) for each in answers]

    with filled(small, hanging):
        assert send_all() == [(503, "1")] * 2 + [(200, "1")] * 5
        assert endpoint.requests == []
    assert send_all() == [(200, None)] * 7
    assert [each.method for each in endpoint.requests] == ["POST", *["GET"] * 5]


def test_our_own_lack_of_files_is_not_held_against_the_endpoint(small, endpoint):
    api, agent = add_agent(small, endpoint)
    endpoint.reply(headers={"Connection": "close"})
    assert api.invoke(agent)["success"]
    resource.prlimit(small.process.pid, resource.RLIMIT_NOFILE, (1, FILES))
    try:
        starved = [api.invoke(agent) for _ in range(6)]
    finally:
        resource.prlimit(small.process.pid, resource.RLIMIT_NOFILE, (FILES, FILES))
    assert {each["error"] for each in starved} == {"internal_error"}
    assert api.invoke(agent)["success"]
    assert api.log(starved[-1])["tags"] == []


def test_connections_that_one_organization_left_idle_leave_files_for_others(small, endpoint):
    calls = [{"type": "tool_use", "id": f"c{n}", "name": "book", "input": {}} for n in range(40)]
    with ExitStack() as stack:
        for _ in range(FILES // len(calls) + 1):
            host, all_in = stack.enter_context(Endpoint()), threading.Barrier(len(calls))
            host.handler = lambda _, all_in=all_in: Answer({"place": all_in.wait(20)})
            api, agent = add_agent(small, host)
            batch = {"format": "anthropic", "calls": calls}
            assert api.post(f"/agents/{agent}/tool-calls", json=batch).text.count("place") == 40
        assert call(*add_agent(small, endpoint)).json()["success"]


def test_silent_connections_make_way_for_a_caller(small, endpoint):
    api, agent = add_agent(small, endpoint)
    with ExitStack() as stack:
        for _ in range(FILES // 20):
            for _ in range(20):
                stack.enter_context(connect(small))
            assert Api(small, api.token).invoke(agent)["success"]


def is_closed(wire):
    try:
        return not wire.recv(1000, socket.MSG_DONTWAIT)
    except BlockingIOError:
        return False
    except ConnectionError:
        return True


def test_a_stalled_request_is_closed_and_an_idle_connection_is_kept(clock):
    stalls = [b"", b"\r\n", b"POST /login HTTP/1.1\r\nHost", head("/login", 500) + b"email="]
    with ExitStack() as stack:
        idle, *wires = [stack.enter_context(connect(clock)) for _ in range(len(stalls) + 1)]
        idle.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        for wire, stall in zip(wires, stalls, strict=True):
            wire.sendall(stall)
        answer = b""
        while not answer.endswith(b"}}"):
            answer += idle.recv(1000)
        for wire in (idle, *wires):
            wire.settimeout(None)
        wait_for(lambda: clock.advance(5) or all(map(is_closed, wires)))
        assert not is_closed(idle)


def test_a_slow_upload_on_a_connection_that_was_opened_early_is_not_cut_off(clock):
    def pass_twenty_seconds():
        for _ in range(4):
            clock.advance(5)

    piece = b" " * 16 * 1024
    with connect(clock) as wire:
        pass_twenty_seconds()
        wire.sendall(head("/api/v1/auth/token", 3 * len(piece)))
        for _ in range(3):
            pass_twenty_seconds()
            wire.sendall(piece)
        assert wire.recv(100).startswith(b"HTTP/1.1 400")


def test_a_client_that_never_reads_its_answer_is_closed(clock):
    with socket.socket() as wire:
        wire.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        wire.connect(("127.0.0.1", clock.port))
        # More than the kernel's buffers hold.
        wire.sendall(b"GET /static/css/app.css HTTP/1.1\r\nHost: localhost\r\n\r\n" * 500)

        def is_reset():
            clock.advance(5)
            with suppress(ConnectionError):
                return not wire.send(b"\r\n")
            return True

        wait_for(is_reset)


@pytest.mark.parametrize("key", [[], ["Authorization: Bearer okt_wrong"]])
@pytest.mark.parametrize(
    ("path", "size"), [(IMPORT, 19_000_000), ("/api/v1/agents/a/invoke", 10**6)]
)
def test_a_strangers_large_body_is_refused_before_it_is_sent(server, path, size, key):
    with connect(server) as wire:
        wire.sendall(head(path, size, *key))
        assert wire.recv(100).startswith(b"HTTP/1.1 401")


@pytest.mark.parametrize("path", ["/tools/import/openapi", "/settings/configuration"])
@pytest.mark.parametrize(
    ("headers", "status", "name"),
    [([], 302, "location"), (["HX-Request: true"], 200, "hx-redirect")],
)
def test_a_pages_upload_with_no_session_leads_to_sign_in(server, path, headers, status, name):
    with connect(server) as wire:
        wire.sendall(head(path, 19_000_000, "Cookie: sessionid=expired", *headers))
        answer = wire.recv(1000).decode()
    assert answer.startswith(f"HTTP/1.1 {status}")
    assert f"\r\n{name}: /login?next={path}\r\n" in answer


def test_a_full_queue_of_uploads_refuses_the_next_and_then_recovers(server, api):
    upload = head(IMPORT, 19_000_000, f"Authorization: Bearer {api.token}")
    with ExitStack() as stack, selectors.DefaultSelector() as answered:
        for _ in range(2 + 100 + 1):
            answered.register(wire := stack.enter_context(connect(server)), selectors.EVENT_READ)
            wire.sendall(upload)
        [(refused, _)] = answered.select(30)
        answer = refused.fileobj.recv(1000)
    assert answer.startswith(b"HTTP/1.1 503")
    assert b"retry-after: 1" in answer
    document = {"document": " " * 100_000}
    wait_for(lambda: api.post(server.url + IMPORT, json=document).status_code == 400)


def test_stalled_uploads_hold_up_only_their_own_organization(server, api):
    with ExitStack() as stack:
        for _ in range(2):
            wire = stack.enter_context(connect(server))
            key = f"Authorization: Bearer {api.token}"
            wire.sendall(head(IMPORT, 19_000_000, key, "Expect: 100-continue"))
            assert wire.recv(100).startswith(b"HTTP/1.1 100")
        third = stack.enter_context(connect(server))
        third.sendall(head(IMPORT, 19_000_000, key, "Expect: 100-continue"))
        other = Tenant(server).api.post(server.url + IMPORT, json={"document": " " * 2_000_000})
        assert other.status_code == 400
        third.setblocking(False)
        with pytest.raises(BlockingIOError):
            third.recv(100)
        third.settimeout(30)
        wire.close()
        assert third.recv(100).startswith(b"HTTP/1.1 100")


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_client_that_sends_its_whole_body_first_still_gets_the_413(api, agent, is_chunked):
    body = b" " * 5_000_000
    with connect(api.base_url) as wire:
        start = head(f"/api/v1/agents/{agent}/invoke", len(body), "Connection: close")
        start = start.replace(b"Host", f"Authorization: Bearer {api.token}\r\nHost".encode())
        if is_chunked:
            start = start.replace(b"Content-Length: 5000000", b"Transfer-Encoding: chunked")
            body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        wire.sendall(start + body)
        with wire.makefile("rb") as stream:
            answer = stream.read()
    assert answer.startswith(b"HTTP/1.1 413")
    assert b"1 MB, the limit" in answer


def test_sign_ins_that_come_together_all_get_their_turn(server, tenant):
    api, sent = Api(server), {"email": tenant.admin.email, "password": PASSWORD}
    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(lambda _: api.post("/auth/token", json=sent), range(20)))
    assert all(data(answer)["access"] for answer in answers)


def test_a_large_page_of_logs_is_whole_and_in_order(api, agent, endpoint):
    endpoint.reply({"notes": "word " * 6000})
    api.add_tool(endpoint.url, agent, method="GET")
    ids = sorted((api.invoke(agent)["logId"] for _ in range(26)), reverse=True)
    page = api.get("/dynamic-tool-logs?limit=25").json()
    assert ([log["logId"] for log in page["data"]], page["next"]) == (ids[:25], ids[24])
    assert page["data"][-1] == api.log({"logId": ids[24]})
