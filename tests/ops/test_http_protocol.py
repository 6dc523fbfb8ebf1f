"""A response's head waits for its body, so each kind of response must still arrive."""

import socket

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
