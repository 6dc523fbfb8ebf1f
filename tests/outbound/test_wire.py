"""Endpoints that bend HTTP, byte by byte: on both event loops, with and without TLS."""

import asyncio
import gzip
import ssl
import struct
import zlib
from contextlib import closing, suppress
from functools import partial
from socket import SO_LINGER, SOL_SOCKET
from time import monotonic

import pytest
import uvloop

from oktivo.core.http import PreparedRequest
from oktivo.outbound.sender import SendError
from tests.outbound.scenarios import StubResolver, facts, send, with_sender

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n"


def ok(body):
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


class Peer:
    """The endpoint's side, which a test plays by hand."""

    def __init__(self, sender):
        self.sender = sender
        self.url = ""
        self.lines = []
        self._asked = asyncio.Queue()

    async def serve(self, reader, writer):
        self.lines.append(writer)
        with suppress(OSError, EOFError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                self._asked.put_nowait(writer)
                if head.startswith(b"PUT"):
                    return  # Its body is left unread.

    async def hear(self, sending):
        """Starts a request. Returns its task and its connection, once its head is in."""
        task = asyncio.create_task(sending)
        return task, await asyncio.wait_for(self._asked.get(), 10)

    def send(self, method="POST", **options):
        return send(self.sender, self.url, method, **options)

    async def answer(self, raw, **options):
        task, line = await self.hear(self.send(**options))
        line.write(raw)
        return await task


@pytest.fixture(params=["asyncio-http", "asyncio-https", "uvloop-http", "uvloop-https"])
def play(request, certificate):
    loop, scheme = request.param.split("-")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)

    def play(scenario):
        async def main(sender):
            peer, tls = Peer(sender), context if scheme == "https" else None
            server = await asyncio.start_server(peer.serve, "127.0.0.1", 0, ssl=tls)
            peer.url = f"{scheme}://clinic.test:{server.sockets[0].getsockname()[1]}"
            try:
                return await scenario(peer)
            finally:
                server.close()
                for line in peer.lines:
                    line.transport.abort()

        return with_sender(
            main,
            run=uvloop.run if loop == "uvloop" else asyncio.run,
            resolver=StubResolver(["127.0.0.1"]),
            ssl=ssl.create_default_context(cafile=certificate),
        )

    return play


async def settle():
    """Lets both ends hear what has been written."""
    await asyncio.sleep(0.02)


@pytest.mark.parametrize(
    "raw",
    [
        b"HTTP/1.0 200 OK\r\n\r\nhi",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + ok(b"hi"),
        b"HTTP/1.1 200 OK\r\nSet-Cookie: " + b"x" * 30_000 + b"\r\nContent-Length: 2\r\n\r\nhi",
    ],
    ids=["ended by a close", "after interim replies", "with a long header"],
)
def test_an_unusual_reply_is_read(play, raw):
    async def scenario(peer):
        task, line = await peer.hear(peer.send())
        line.write(raw)
        line.close()
        return await task

    reply = play(scenario)
    assert (reply.status, reply.body) == (200, b"hi")


@pytest.mark.parametrize(
    ("pieces", "connections"),
    [
        ([ok(b"hi")], 1),
        ([b"HTTP/1.1 204 No Content\r\n\r\n"], 1),
        ([b"HTTP/1.1 304 Not Modified\r\nContent-Length: 20\r\n\r\n"], 1),
        ([b"HTTP/1.1 101 Switching Protocols\r\n\r\n"], 2),
        ([ok(b"hi") + ok(b"stray")], 2),
        ([ok(b"hi"), ok(b"stray")], 2),
        ([ok(b"hi")[:-1], b"i" + ok(b"stray")], 2),
        ([ok(b"hi"), b"HTTP/1.1 2"], 2),
        ([ok(b"hi") + b"junk"], 2),
        ([b"HTTP/1.1 204 No Content\r\nContent-Length: 2\r\n\r\n{}"], 2),
    ],
    ids=[
        *("200", "204", "304", "101", "two at once", "two in turn", "two entwined", "and a half"),
        *("and junk", "204 with a body"),
    ],
)
def test_a_request_gets_its_own_reply_whatever_came_before(play, pieces, connections):
    async def scenario(peer):
        task, line = await peer.hear(peer.send())
        for piece in pieces:
            line.write(piece)
            await settle()
        assert not isinstance(await task, SendError)
        return (await peer.answer(ok(b"own"), resendable=True)).body, len(peer.lines)

    assert play(scenario) == (b"own", connections)


def test_a_body_of_no_stated_length_ends_with_a_bare_close_but_not_with_a_reset(play):
    async def end(peer, *, resets):
        task, line = await peer.hear(peer.send())
        line.write(b"HTTP/1.0 200 OK\r\n\r\nhi")
        await settle()
        linger = struct.pack("ii", resets, 0)
        line.get_extra_info("socket").setsockopt(SOL_SOCKET, SO_LINGER, linger)
        line.transport.abort()
        return await task

    assert play(partial(end, resets=False)).body == b"hi"
    assert facts(play(partial(end, resets=True)))[:2] == ("connection_failed", True)


@pytest.mark.parametrize("is_framed", [True, False])
def test_a_long_compressed_body_is_read_though_the_endpoint_closes_at_once(play, is_framed):
    packed = gzip.compress(bytes(4_000_000))
    length = b"Content-Length: %d\r\n" % len(packed) if is_framed else b""

    async def scenario(peer):
        task, line = await peer.hear(peer.send())
        line.write(b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n" + length + b"\r\n" + packed)
        line.close()
        return await task

    assert len(play(scenario).body) == 4_000_000


@pytest.mark.parametrize("head", [b"", b"Connection: close\r\n"])
@pytest.mark.parametrize(
    ("length", "body", "is_cut"),
    [(4, "Café", True), (0, "hi", True), (2, "hi\r\n", False), (300_000, "é" * 300_000, True)],
    ids=["characters counted", "none counted", "a last line end", "long"],
)
def test_a_body_that_runs_past_its_length_is_known_to_be_cut(play, head, length, body, is_cut):
    raw = b"HTTP/1.1 200 OK\r\n%sContent-Length: %d\r\n\r\n%s" % (head, length, body.encode())

    async def scenario(peer):
        first = await peer.answer(raw)
        return first.is_cut, (await peer.answer(ok(b"own"), resendable=True)).is_cut

    assert play(scenario) == (is_cut, False)


PACKED = gzip.compress(b"one two three")


@pytest.mark.parametrize(
    ("encoding", "packed", "body"),
    [
        (b"gzip", PACKED[:-12], None),
        (b"gzip", PACKED[:-2], None),
        (b"gzip", PACKED + PACKED[:15], None),
        (b"deflate", zlib.compress(b"one two three")[:-6], None),
        (b"br", b"one", None),
        (b"GZIP", PACKED + PACKED + b"\0", b"one two three" * 2),
        (b"deflate", zlib.compress(b"one"), b"one"),
        (b"deflate", zlib.compress(b"one", wbits=-15), b"one"),
        (b"gzip", b"", b""),
    ],
    ids=["cut", "no size", "second cut", "deflate cut", "br", "two", "deflate", "bare", "empty"],
)
def test_a_compressed_body_is_read_whole_or_not_at_all(play, encoding, packed, body):
    async def scenario(peer):
        task, line = await peer.hear(peer.send())
        line.write(b"HTTP/1.1 200 OK\r\nContent-Encoding: %s\r\n\r\n%s" % (encoding, packed))
        line.close()
        return await task

    if body is None:
        assert facts(play(scenario)) == ("connection_failed", True, 200)
    else:
        assert play(scenario).body == body


def test_an_idle_connection_takes_in_no_flood(play):
    async def scenario(peer):
        await peer.answer(ok(b"hi"))
        (line,), megabytes = peer.lines, 0
        with suppress(TimeoutError):
            while megabytes < 50:
                line.write(ok(b"x" * 10_000) * 100)
                await asyncio.wait_for(line.drain(), 0.1)
                megabytes += 1
        return megabytes

    assert play(scenario) < 50


def test_a_refusal_that_comes_before_the_body_is_written_ends_its_connection(play):
    async def scenario(peer):
        raw = b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n"
        refusal = await peer.answer(raw, method="PUT", body=bytes(16_000_000))
        return refusal.status, (await peer.answer(ok(b"own"), resendable=True)).body

    assert play(scenario) == (413, b"own")


@pytest.mark.parametrize("rest", [b"zz\r\n", b"2\r\nho\r\nzz\r\n"], ids=["alone", "after more"])
def test_a_body_that_stops_being_http_fails_without_waiting_for_the_deadline(play, rest):
    async def scenario(peer):
        task, line = await peer.hear(peer.send(within=3))
        line.write(CHUNKED)
        await settle()
        line.write(rest)
        return await task

    assert facts(play(scenario)) == ("connection_failed", True, 200)


@pytest.mark.parametrize(
    "so_far", [b"", CHUNKED, b"HTTP/1.0 200 OK\r\n\r\nhal"], ids=["head", "chunk", "close"]
)
def test_shutting_down_fails_a_request_in_flight_and_sends_no_other(play, so_far):
    async def scenario(peer):
        await peer.answer(ok(b"hi"))
        task, line = await peer.hear(peer.send(resendable=True, within=3))
        line.write(so_far)
        await settle()
        await peer.sender.close()
        error = await task
        await settle()
        return error.code, error.sent, len(peer.lines)

    assert play(scenario) == ("connection_failed", True, 1)


@pytest.mark.parametrize("so_far", [b"", CHUNKED], ids=["head", "chunk"])
def test_a_cancelled_request_leaves_its_reply_to_no_other(play, so_far):
    async def scenario(peer):
        task, line = await peer.hear(peer.send())
        line.write(so_far)
        await settle()
        task.cancel()
        await asyncio.wait([task])
        return (await peer.answer(ok(b"own"), resendable=True)).body, len(peer.lines)

    assert play(scenario) == (b"own", 2)


def test_each_request_on_a_connection_has_its_own_deadline(play):
    async def scenario(peer):
        await peer.answer(ok(b"first"), within=0.25)
        task, line = await peer.hear(peer.send(resendable=True))
        await asyncio.sleep(0.25)
        line.write(ok(b"late"))
        late = await task
        return late, await peer.answer(CHUNKED, within=0.1, resendable=True), len(peer.lines)

    late, stalled, connections = play(scenario)
    assert (late.body, facts(stalled), connections) == (b"late", ("timeout", True, 200), 1)


def test_a_stream_of_more_chunks_than_are_buffered_is_read_to_its_end(play):
    async def scenario(peer):
        deadline = monotonic() + 5
        request = PreparedRequest("POST", peer.url)
        opening = peer.sender.open(request, send_by=deadline, answer_by=deadline, resendable=False)
        task, line = await peer.hear(opening)
        line.write(CHUNKED + b"1\r\na\r\n" * 16_384)
        with closing(await task) as reply:
            await settle()
            first = await reply.read_chunk()
            line.write(b"1\r\nb\r\n0\r\n\r\n")
            return first + await reply.read_all()

    assert play(scenario) == b"hi" + b"a" * 16_384 + b"b"
