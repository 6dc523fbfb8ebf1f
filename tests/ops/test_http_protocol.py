"""How a connection is answered, and when it is closed."""

import select
import socket
from contextlib import ExitStack

import pytest


@pytest.mark.parametrize(
    ("method", "path", "has_body"),
    [
        ("GET", "/healthz", True),
        ("HEAD", "/healthz", False),
        ("HEAD", "/static/css/app.css", False),
        ("GET", "/tools", False),
    ],
)
def test_a_short_response_arrives_in_one_piece(server, method, path, has_body):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as wire:
        for _ in range(5):
            wire.sendall(f"{method} {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            head, _, body = wire.recv(65536).partition(b"\r\n\r\n")
            assert head.startswith((b"HTTP/1.1 2", b"HTTP/1.1 3"))
            assert bool(body) == has_body


def test_a_stalled_client_gets_half_a_minute_and_an_idle_one_ten(clock):
    ask = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
    half_a_body = b"POST /api/v1/agents HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"
    with ExitStack() as stack:
        idle, silent, half_head, half_body = wires = [
            stack.enter_context(socket.create_connection(("127.0.0.1", clock.port), timeout=30))
            for _ in range(4)
        ]
        half_head.sendall(ask[:20])
        half_body.sendall(half_a_body)
        idle.sendall(ask)
        idle.recv(65536)

        def closed_after(seconds):
            for _ in range(seconds // 5):
                clock.advance(5)
            return select.select(wires, [], [], 0.05)[0]

        assert closed_after(15) == []
        assert closed_after(25) == [silent, half_head, half_body]
        assert idle not in closed_after(565)
        closed_after(30)
        assert idle.recv(1) == b""
