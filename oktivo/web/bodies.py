"""Reads a request's body, and refuses one that is too large before it has all arrived."""

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope

from oktivo.core.errors import TooLarge


def header(scope: Scope, name: bytes) -> str:
    for key, value in scope["headers"]:
        if key == name:
            text: str = value.decode("latin-1")
            return text
    return ""


async def read_body(scope: Scope, receive: Receive, limit: int) -> bytes:
    size, received, pieces = int(header(scope, b"content-length") or 0), 0, []
    while max(size, received) <= limit:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        pieces.append(message.get("body", b""))
        received += len(pieces[-1])
        if not message.get("more_body") and received <= limit:
            return b"".join(pieces)
    raise TooLarge(f"The request's body is larger than {limit // 1024**2} MB, the limit")


def replay(body: bytes, receive: Receive) -> Receive:
    """Wraps `receive` for an app that expects to read the body itself."""
    unread = [{"type": "http.request", "body": body, "more_body": False}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again
