"""The sender against real loopback servers. Refused addresses are loopback ones too."""

import asyncio
import gzip
import itertools
import socket
import ssl
import threading
import time
import tracemalloc
from contextlib import suppress

import httpx2
import pytest
import uvloop

from oktivo.outbound.transport import GuardedTransport
from tests.outbound.scenarios import StubResolver, facts, hurried, send, send_one, with_sender
from tests.support.endpoint import Answer, Endpoint

# A deadline that is waited out, but leaves time to send on a machine that stalls.


class Drip:
    """A body that never ends."""

    has_begun = False

    def __iter__(self):
        self.has_begun = True
        while True:
            yield b" "
            time.sleep(0.01)


def test_a_request_goes_out_as_written_with_nothing_invented(endpoint, monkeypatch):
    monkeypatch.setenv("http_proxy", endpoint.url)
    endpoint.reply(body=b"\xe9", status=429, headers={"Content-Type": "a/b", "Retry-After": "2"})
    target = "/a%2Fb/../%7e//c?v=2&tag=a%2Bb&x=%2f+"
    reply = send_one(endpoint.url + target, "POST", body=b"\0", headers=(("X-Name", "Zoe"),))
    assert (reply.status, reply.body) == (429, b"\xe9")
    assert (reply.content_type, reply.retry_after) == ("a/b", "2")
    (received,) = endpoint.requests
    assert (received.target, received.body, received.headers["x-name"]) == (target, b"\0", "Zoe")
    assert received.headers.get_all("User-Agent") == ["Oktivo"]
    assert received.headers.get_all("Host") == [f"127.0.0.1:{endpoint.port}"]
    assert "Content-Type" not in received.headers


def test_a_host_outside_ascii_goes_out_in_punycode(endpoint):
    url = f"http://Zahnärzte.test:{endpoint.port}?a=1#top"
    with_sender(lambda sender: send(sender, url), resolver=StubResolver(["127.0.0.1"]))
    assert [(r.headers["Host"], r.target) for r in endpoint.requests] == [
        (f"xn--zahnrzte-3za.test:{endpoint.port}", "/?a=1")
    ]


def test_a_tools_headers_replace_the_defaults_and_may_repeat(endpoint):
    send_one(endpoint.url, headers=(("user-agent", "Clinic"), ("X-Tag", "a"), ("X-Tag", "b")))
    (received,) = endpoint.requests
    assert received.target == "/"
    assert received.headers.get_all("User-Agent") == ["Clinic"]
    assert received.headers.get_all("X-Tag") == ["a", "b"]


@pytest.mark.parametrize(
    ("method", "body", "length"),
    [("GET", None, None), ("GET", b"ab", "2"), ("POST", None, "0"), ("DELETE", None, "0")],
)
def test_a_request_says_its_length_unless_it_is_a_plain_get(endpoint, method, body, length):
    send_one(endpoint.url, method, body=body)
    assert [(r.headers["Content-Length"], r.body) for r in endpoint.requests] == [
        (length, body or b"")
    ]


def test_redirects_are_not_followed_and_cookies_not_kept(endpoint):
    endpoint.reply(status=307, headers={"Location": "/elsewhere", "Set-Cookie": "session=1"})

    async def twice(sender):
        return [(await send(sender, f"http://localhost:{endpoint.port}/")).status for _ in "12"]

    assert with_sender(twice) == [307, 307]
    assert [(r.target, r.headers["Cookie"]) for r in endpoint.requests] == [("/", None)] * 2


def test_a_header_that_would_split_the_request_is_not_sent(endpoint):
    error = send_one(endpoint.url, headers=(("X-Name", "a\r\nX-Role: admin"),))
    assert facts(error) == ("connection_failed", False, None)
    assert endpoint.requests == []


def test_credentials_go_only_to_their_origins(endpoint):
    refused = send_one(endpoint.url, allowed_origins=frozenset({"http://127.0.0.1"}))
    assert facts(refused) == ("blocked_url", False, None)
    assert endpoint.requests == []
    assert send_one(endpoint.url, allowed_origins=frozenset({endpoint.url})).status == 200


@pytest.mark.parametrize(
    ("allowed", "origin", "answers", "reaches"),
    [
        ("", "http://127.0.0.1", [], False),
        ("", "https://crm.test", ["127.0.0.1"], False),
        ("127.0.0.1", "http://crm.test", ["127.0.0.1", "127.0.0.2"], False),
        ("127.0.0.2", "http://localhost", ["127.0.0.1"], False),
        ("127.0.0.1", "http://app.localhost", ["127.0.0.2"], False),
        ("127.0.0.1", "http://localhost", ["127.0.0.2", "127.0.0.1"], True),
        ("127.0.0.0/8", "http://crm.test", ["127.0.0.1"], True),
        ("crm.test", "http://crm.test", ["127.0.0.1"], True),
    ],
)
def test_every_address_behind_a_name_is_judged(endpoint, allowed, origin, answers, reaches):
    outcome = with_sender(
        lambda sender: send(sender, f"{origin}:{endpoint.port}"),
        allowed.split(),
        resolver=StubResolver(answers),
    )
    assert len(endpoint.requests) == reaches
    if not reaches:
        assert facts(outcome) == ("blocked_url", False, None)
        assert f":{endpoint.port} to OKTIVO_ALLOWED_TARGETS" in outcome.detail


def test_a_name_that_changes_its_answer_is_judged_again(endpoint):
    endpoint.reply(headers={"Connection": "close"})
    url = f"http://crm.test:{endpoint.port}"

    async def twice(sender):
        first = await send(sender, url)
        sender._connector.clear_dns_cache()
        return first, await send(sender, url)

    first, second = with_sender(twice, resolver=StubResolver(["127.0.0.1"], ["127.0.0.2"]))
    assert (first.status, second.code) == (200, "blocked_url")


def test_hung_look_ups_and_silent_endpoints_hold_up_no_other(endpoint, monkeypatch):
    release, look_up = threading.Event(), socket.getaddrinfo

    def hang_or_find(host, *args, **options):
        if host.startswith("hung"):
            release.wait()
            raise socket.gaierror
        return look_up("127.0.0.1", *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", hang_or_find)
    endpoint.handler = lambda received: Answer(drop=received.target == "/slow" and release.wait())

    async def crowd(sender):
        urls = [f"https://hung{n}.test" for n in range(40)] + [f"{endpoint.url}/slow"] * 110
        stuck = asyncio.gather(*(send(sender, url, within=60) for url in urls))
        await asyncio.sleep(0.1)
        try:
            reply = await send(sender, f"http://quick.test:{endpoint.port}")
        finally:
            release.set()
        return reply, await stuck

    reply, (not_found, *_) = with_sender(crowd)
    assert reply.status == 200
    assert not_found.detail == "The endpoint's host name couldn't be found"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (Answer(delay=60), ("timeout", True, None)),
        (Answer(body=Drip(), status=201), ("timeout", True, 201)),
        (Answer(body=itertools.repeat(b"x" * 65536)), ("response_too_large", True, 200)),
        (Answer(drop=True), ("connection_failed", True, None)),
        (Answer(status=42), ("connection_failed", True, None)),
        (Answer(headers={"Content-Encoding": "gzip"}), ("connection_failed", True, 200)),
        (
            Answer(status=201, headers={"Content-Length": "99", "Connection": "close"}),
            ("connection_failed", True, 201),
        ),
    ],
    ids=["silent", "drips", "never ends", "drops", "not http", "not gzip", "cut short"],
)
def test_a_misbehaving_endpoint_gets_one_request_and_a_plain_error(endpoint, answer, expected):
    def is_stalling():
        return (answer.delay and endpoint.requests) or getattr(answer.body, "has_begun", False)

    endpoint.handler = lambda _: answer
    url = f"{endpoint.url}/?key=sk-123"
    error = with_sender(lambda via: hurried(send(via, url, "PUT", resendable=True), is_stalling))
    assert facts(error) == expected
    assert "sk-123" not in repr(error)
    assert len(endpoint.requests) == 1


def test_a_compression_bomb_is_cut_off_in_bounded_memory(endpoint):
    headers = {"Content-Encoding": "gzip"}
    endpoint.reply(body=gzip.compress(b"x" * 3_000_000), headers=headers)
    assert send_one(endpoint.url).body == b"x" * 3_000_000
    endpoint.reply(body=gzip.compress(bytes(10_000_000)) * 100, headers=headers)
    tracemalloc.start()
    error = send_one(endpoint.url)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert facts(error) == ("response_too_large", True, 200)
    assert peak < 20_000_000


def test_a_closed_port_means_nothing_was_sent():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        error = send_one(f"http://127.0.0.1:{unheard.getsockname()[1]}", "POST")
    assert facts(error) == ("connection_failed", False, None)
    assert error.detail == "The endpoint refused the connection"


def test_a_certificate_must_be_trusted_and_match_the_name(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    trusting = ssl.create_default_context(cafile=certificate)

    def write_to(name, trust):
        async def thrice(sender):
            return [await send(sender, f"https://{name}:{endpoint.port}", "POST") for _ in "123"]

        return with_sender(thrice, resolver=StubResolver(["127.0.0.1"]), ssl=trust)[-1]

    with Endpoint(ssl=context) as endpoint:
        for error in (write_to("clinic.test", None), write_to("other.test", trusting)):
            assert facts(error) == ("connection_failed", False, None)
            assert "certificate isn't trusted" in error.detail
        assert endpoint.requests == []
        assert write_to("clinic.test", trusting).status == 200


def test_a_written_request_is_heard_out_past_the_time_to_send(endpoint):
    def answer_late(_):
        late = time.monotonic() + 25
        while time.monotonic() < late:
            time.sleep(0.01)
        return Answer(status=201)

    def post(sender):
        sending = send(sender, endpoint.url, "POST", within=20, listen=600)
        return hurried(sending, once=lambda: endpoint.requests)

    endpoint.handler = answer_late
    assert with_sender(post).status == 201


@pytest.mark.parametrize(("host", "within"), [("slow.test", 0.02), ("127.0.0.1", -1)])
def test_nothing_is_written_after_the_time_to_send(endpoint, host, within):
    async def late(sender):
        await send(sender, f"{endpoint.url}/warm")
        url = f"http://{host}:{endpoint.port}/late"
        error = await send(sender, url, "POST", within=within, listen=20)
        await asyncio.sleep(0.15)
        return error

    error = with_sender(late, resolver=StubResolver(["127.0.0.1"], delay=0.08))
    assert facts(error) == ("timeout", False, None)
    assert [received.target for received in endpoint.requests] == ["/warm"]


class Impatient(Endpoint):
    """Notes the longest that it really kept a connection after a request."""

    longest_kept = 0

    def __init__(self, idle_timeout):
        super().__init__(idle_timeout=idle_timeout)
        self._last_heard = {}
        self.handler = self._note

    def _note(self, received):
        self._last_heard[received.connection] = time.monotonic()
        return Answer()

    def _serve(self, client, number):
        super()._serve(client, number)
        now = time.monotonic()
        self.longest_kept = max(self.longest_kept, now - self._last_heard.get(number, now))


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("idle_timeout", [0, 0.003])
def test_closing_idle_connections_costs_no_write_and_doubles_none(idle_timeout, run):
    async def write_often(sender):
        replies = []
        for number in range(40):
            replies.append(await send(sender, endpoint.url, "POST", body=b"%d" % number))
            await asyncio.sleep(number % 5 / 1000)
        return replies

    for _ in range(10):
        with Impatient(idle_timeout) as endpoint:
            statuses = [reply.status for reply in with_sender(write_often, run=run)]
        arrived = [received.json() for received in endpoint.requests]
        assert len(arrived) == len(set(arrived))
        # An endpoint that a stall made late has shown the sender that it keeps connections.
        if endpoint.longest_kept < 0.04:
            break
    assert (statuses, arrived) == ([200] * 40, list(range(40)))


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_writes_share_a_connection_until_the_endpoint_closes_it_unnoticed(endpoint, run):
    async def write_often(sender):
        for _ in range(21):
            await send(sender, endpoint.url, "POST", body=b"{}")
        # From here, since the endpoint's own thread might not get its turn in time.
        for line in endpoint._sockets:
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)
        time.sleep(0.02)  # noqa: ASYNC251 - a busy loop, which hasn't yet heard of the close
        return await send(sender, endpoint.url, "POST")

    assert with_sender(write_often, run=run).status == 200
    assert len(endpoint.requests) == 22
    assert len({received.connection for received in endpoint.requests}) < 10


@pytest.mark.parametrize(
    ("resendable", "drops", "requests", "status"),
    [(True, 1, 2, 200), (True, 9, 2, None), (False, 1, 1, None)],
)
def test_a_reused_connection_that_dies_earns_one_resend_if_that_is_safe(
    endpoint, resendable, drops, requests, status
):
    async def reuse(sender):
        await asyncio.gather(*(send(sender, endpoint.url) for _ in range(3)))
        for _ in range(4):
            await send(sender, endpoint.url)
        endpoint.requests.clear()
        endpoint.handler = lambda _: Answer(drop=len(endpoint.requests) <= drops)
        return await send(sender, endpoint.url, "DELETE", resendable=resendable)

    assert with_sender(reuse).status == status
    assert len(endpoint.requests) == requests


def with_client(scenario, allowed_origins=None, timeout=20):
    async def main(sender):
        transport = GuardedTransport(sender, allowed_origins=allowed_origins, timeout=timeout)
        async with httpx2.AsyncClient(transport=transport) as client:
            return await scenario(client)

    return with_sender(main)


def test_an_sdk_gets_each_event_as_it_is_sent(endpoint):
    heard = threading.Event()

    def events():
        yield "data: 1\n"
        yield "data: 2\n" if heard.wait(20) else "too late"

    async def listen(client):
        async with client.stream("POST", endpoint.url, json={"stream": True}) as response:
            return [heard.set() or line async for line in response.aiter_lines()]

    endpoint.reply(body=events())
    assert with_client(listen) == ["data: 1", "data: 2"]
    assert endpoint.requests[0].json() == {"stream": True}


def test_an_sdk_gets_a_compressed_reply_decoded_once(endpoint):
    endpoint.reply(body=gzip.compress(b"[1]"), headers={"Content-Encoding": "gzip"})
    assert with_client(lambda client: client.get(endpoint.url)).json() == [1]


@pytest.mark.parametrize(
    ("body", "options", "raised", "code"),
    [
        (b"", {"allowed_origins": frozenset()}, httpx2.ConnectError, "blocked_url"),
        (Drip(), {}, httpx2.ReadTimeout, "timeout"),
        (itertools.repeat(b"x" * 65536), {}, httpx2.ReadError, "response_too_large"),
    ],
)
def test_an_sdk_gets_its_own_kind_of_error_with_ours_as_the_cause(
    endpoint, body, options, raised, code
):
    def is_stalling():
        return getattr(body, "has_begun", False)

    endpoint.reply(body=body)
    with pytest.raises(raised) as caught:
        with_client(lambda client: hurried(client.get(endpoint.url), is_stalling), **options)
    assert caught.value.__cause__.code == code
