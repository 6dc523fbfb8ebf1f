"""Calls to MCP servers. Callers who wait for the same handshake share it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from pydantic_core import from_json

from oktivo.core.bounded_cache import BoundedCache
from oktivo.core.http import PreparedRequest, Reply
from oktivo.core.ids import new_id
from oktivo.core.mcp.messages import Session
from oktivo.outbound.mcp import end_session, send_message, shake_hands, start_session
from oktivo.outbound.sender import Sender, SendError
from tools_app.runtime.process import Runtime
from tools_app.runtime.run import Run

Send = Callable[..., Coroutine[None, None, Reply]]

_SESSIONS_KEPT = 4096
# A handshake outlives a caller who gives up, so that the next caller finds it done.
_HANDSHAKE_SECONDS = 15
# The statuses with which servers refuse an ended session, or a protocol version they dropped.
_TURNED_AWAY = (400, 404)
_HEADERS_OF_ONE_CALL = ("idempotency-key", "traceparent")


class _Owner(NamedTuple):
    """Who a session belongs to. A server may keep state in one, so owners never share it."""

    organization_id: str
    customer_id: str
    address: PreparedRequest
    caller: str = ""


_Handshake = asyncio.Task[Session | SendError]
_handshakes: WeakKeyDictionary[Runtime, BoundedCache[_Owner, _Handshake]] = WeakKeyDictionary()


async def call_remote(
    run: Run, request: PreparedRequest, deliver: Callable[[Send], Awaitable[Reply]]
) -> Reply:
    """`deliver` sends within the call's deadline. Raises `SendError`."""
    session = await _get_session(run, request)
    reply = await deliver(partial(_send, run, request, session))
    if reply.status in _TURNED_AWAY:
        fresh = await _get_session(run, request, rejected=session)
        if fresh != session:
            # The server did nothing with it, so even a write may go again.
            return await deliver(partial(_send, run, request, fresh))
    return reply


async def _send(
    run: Run,
    request: PreparedRequest,
    session: Session,
    *,
    send_by: float,
    answer_by: float,
    resendable: bool,
) -> Reply:
    # Callers choose their own call ids, so two in one session could be the same.
    message_id = new_id("req")
    message = {**from_json(request.body or b""), "id": message_id}
    if run.traceparent and run.runtime.tracer:
        message["params"]["_meta"] = {"traceparent": run.traceparent}
    run.delivery.added_headers = tuple(
        dict(run.delivery.added_headers + session.headers(message)).items()
    )
    answer = await send_message(
        run.runtime.sender,
        session.frame(request, message, run.tool.spec.remote.header_params),
        message_id,
        send_by=send_by,
        answer_by=answer_by,
        resendable=resendable,
    )
    return answer.reply


async def _get_session(
    run: Run, request: PreparedRequest, rejected: Session | None = None
) -> Session:
    headers = tuple(each for each in request.headers if each[0].lower() not in _HEADERS_OF_ONE_CALL)
    address = PreparedRequest("POST", request.url, headers, None, request.allowed_origins)
    owner = _Owner(run.toolbox.organization_id, run.toolbox.customer_id, address)
    session = await _join(run, owner, rejected)
    # A server that names no session can't tell callers apart by it, so one handshake serves all.
    if session.id and (caller := run.conversation_key or run.user.get("id")):
        return await _join(run, owner._replace(caller=caller), rejected)
    return session


async def _join(run: Run, owner: _Owner, rejected: Session | None) -> Session:
    if (known := _handshakes.get(run.runtime)) is None:
        known = _handshakes[run.runtime] = BoundedCache(_SESSIONS_KEPT)
    handshake = known.get(owner)
    if handshake is None or (handshake.done() and not _is_usable(handshake, rejected)):
        handshake = run.runtime.spawn(_shake_hands(run.runtime.sender, owner))
        if evicted := known.put(owner, handshake):
            oldest, its_handshake = evicted
            run.runtime.spawn(_end(run.runtime.sender, oldest.address, its_handshake))
    if not handshake.done():
        await asyncio.wait([handshake], timeout=run.deadline - time.monotonic())
    if not handshake.done():
        raise SendError("timeout", "The MCP handshake didn't finish in time", sent=False)
    if isinstance(ended := handshake.result(), SendError):
        raise SendError(ended.code, ended.detail, sent=False, status=ended.status)
    return ended


def _is_usable(handshake: _Handshake, rejected: Session | None) -> bool:
    if handshake.cancelled() or handshake.exception():
        return False
    # Compare by identity: another caller may have replaced the session with an equal one.
    return isinstance(handshake.result(), Session) and handshake.result() is not rejected


async def _shake_hands(sender: Sender, owner: _Owner) -> Session | SendError:
    begin = start_session if owner.caller else shake_hands
    try:
        return await begin(sender, owner.address, time.monotonic() + _HANDSHAKE_SECONDS)
    except SendError as error:
        return error


async def _end(sender: Sender, address: PreparedRequest, handshake: _Handshake) -> None:
    if isinstance(session := await handshake, Session):
        await end_session(sender, address, session, time.monotonic() + _HANDSHAKE_SECONDS)
