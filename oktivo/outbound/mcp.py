"""MCP's Streamable HTTP, over the guarded sender.

The SDK's client follows redirects, resends, and can't say whether a write left. Here a message
goes once, and a failure is a `SendError` like any other.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from oktivo.core.bodies import JSON_TYPE
from oktivo.core.content import read_content
from oktivo.core.event_stream import read_events
from oktivo.core.http import PreparedRequest, Reply
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import Json, JsonObject, dump_json
from oktivo.core.mcp.messages import (
    CLIENT_INFO,
    EVENT_STREAM,
    HANDSHAKE_VERSIONS,
    STATELESS,
    Session,
)
from oktivo.outbound.sender import IncomingReply, Sender, SendError

_SECONDS_TO_DRAIN = 1
# A longer message could hold up other calls while it is parsed.
_READ_ON_LOOP_BYTES = 64_000
_NO_SUCH_METHOD = {"code": -32601, "message": "Method not found"}
_ADVICE = {
    401: "It needs a credential, or refused this one",
    403: "It refused this credential",
    404: "Check the URL, which often ends in /mcp",
    405: "Use its Streamable HTTP address, which often ends in /mcp and not /sse",
}

_draining: set[asyncio.Task[None]] = set()


class Moved(SendError):
    """The server asks for the same request at `location`."""

    def __init__(self, detail: str, status: int, location: str) -> None:
        super().__init__("connection_failed", detail, sent=False, status=status)
        self.location = location


@dataclass(frozen=True, slots=True)
class Answer:
    """For an event stream, `reply` holds only the message that answers the request."""

    reply: Reply
    session_id: str
    location: str = ""

    async def read_result(self) -> Json:
        message = await _read(self.reply)
        is_answer = self.reply.status == 200 and isinstance(message, dict)
        return message.get("result") if is_answer else None


async def _read(reply: Reply) -> Json:
    if len(reply.body) < _READ_ON_LOOP_BYTES:
        return read_content(reply).value
    return (await asyncio.to_thread(read_content, reply)).value


async def send_message(
    sender: Sender,
    request: PreparedRequest,
    message_id: str | None,
    *,
    send_by: float,
    answer_by: float,
    resendable: bool,
) -> Answer:
    incoming = await sender.open(
        request, send_by=send_by, answer_by=answer_by, resendable=resendable
    )
    header = incoming.headers.get
    content_type = header("Content-Type", "")
    try:
        if message_id and incoming.status == 200 and content_type.lower().startswith(EVENT_STREAM):
            body = await _await_answer(sender, request, incoming, message_id, answer_by)
            content_type = JSON_TYPE
            # The caller doesn't wait for the stream's end, but reaching it keeps the connection.
            _draining.add(task := asyncio.create_task(_drain(incoming)))
            task.add_done_callback(_draining.discard)
        else:
            body = await incoming.read_all()
            incoming.close()
    except BaseException:
        incoming.close()
        raise
    reply = Reply(incoming.status, body, content_type, header("Retry-After", ""))
    return Answer(reply, header("Mcp-Session-Id", ""), header("Location", ""))


async def ask(
    sender: Sender,
    address: PreparedRequest,
    session: Session,
    deadline: float,
    method: str,
    params: JsonObject,
) -> Answer:
    """Sends a request or notification that changes nothing, and so may be sent twice."""
    message_id = None if method.startswith("notifications/") else new_id("req")
    message = {**({"id": message_id} if message_id else {}), "method": method, "params": params}
    request = session.frame(address, message)
    return await send_message(
        sender, request, message_id, send_by=deadline, answer_by=deadline, resendable=True
    )


async def shake_hands(sender: Sender, address: PreparedRequest, deadline: float) -> Session:
    """Prefers the stateless protocol. No tool has run, so a failure counts as nothing sent."""
    try:
        if await _is_stateless(sender, address, (monotonic() + deadline) / 2):
            return Session(STATELESS)
        return await _initialize(sender, address, deadline)
    except Moved:
        raise
    except SendError as error:
        raise SendError(error.code, error.detail, sent=False, status=error.status) from None


async def start_session(sender: Sender, address: PreparedRequest, deadline: float) -> Session:
    """With a server that is known to keep sessions. Its revision is asked only if that fails."""
    try:
        return await _initialize(sender, address, (monotonic() + deadline) / 2)
    except SendError:
        return await shake_hands(sender, address, deadline)


async def end_session(
    sender: Sender, address: PreparedRequest, session: Session, deadline: float
) -> None:
    if session.id:
        request = session.frame(address, {})._replace(method="DELETE", body=None)
        with suppress(SendError):
            await sender.send(request, send_by=deadline, answer_by=deadline, resendable=True)


def unusable(answer: Answer, step: str) -> SendError:
    """An error in our own words, since the server's could echo a secret."""
    status = answer.reply.status
    advice = _ADVICE.get(status, "")
    if status < 300:
        advice = "The reply isn't what an MCP server with tools would send"
    elif status < 400:
        advice = "Redirects are never followed: check the URL and its last slash"
    detail = f"{step} failed with HTTP {status}. {advice}".removesuffix(". ")
    if status in (307, 308):
        return Moved(detail, status, answer.location)
    return SendError("connection_failed", detail, sent=False, status=status)


async def _is_stateless(sender: Sender, address: PreparedRequest, deadline: float) -> bool:
    """Older servers answer this probe with any error, a dropped connection, or silence."""
    try:
        probe = await ask(sender, address, Session(STATELESS), deadline, "server/discover", {})
    except SendError as error:
        if error.sent:
            return False
        raise
    match await probe.read_result():
        case {"supportedVersions": list(versions)}:
            return STATELESS in versions
    return False


async def _initialize(sender: Sender, address: PreparedRequest, deadline: float) -> Session:
    hello = {
        "protocolVersion": HANDSHAKE_VERSIONS[0],
        "capabilities": {},
        "clientInfo": CLIENT_INFO,
    }
    answer = await ask(sender, address, Session(), deadline, "initialize", hello)
    match await answer.read_result():
        case {"protocolVersion": version} if version in HANDSHAKE_VERSIONS:
            session = Session(version, answer.session_id)
            await ask(sender, address, session, deadline, "notifications/initialized", {})
            return session
    raise unusable(answer, "The MCP handshake")


async def _await_answer(
    sender: Sender,
    request: PreparedRequest,
    incoming: IncomingReply,
    message_id: str,
    deadline: float,
) -> bytes:
    async for data in read_events(_chunks(incoming)):
        match await _read(Reply(200, data, JSON_TYPE)):
            case {"method": method, "id": asked}:
                # The server waits for this before it goes on.
                told = {"result": {}} if method == "ping" else {"error": _NO_SUCH_METHOD}
                back = request._replace(body=dump_json({"jsonrpc": "2.0", "id": asked, **told}))
                with suppress(SendError):
                    await sender.send(back, send_by=deadline, answer_by=deadline, resendable=True)
            case {"id": answered} if answered in (message_id, None):
                return data
    raise SendError("connection_failed", "The MCP server's stream ended with no answer", sent=True)


async def _chunks(incoming: IncomingReply) -> AsyncIterator[bytes]:
    while chunk := await incoming.read_chunk():
        yield chunk


async def _drain(incoming: IncomingReply) -> None:
    try:
        with suppress(SendError, TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_DRAIN):
                while await incoming.read_chunk():
                    pass
    finally:
        incoming.close()
