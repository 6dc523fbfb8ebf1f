"""Sends a prepared call: its attempts, its retries, and whether a failed write may have landed."""

import asyncio
import logging
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from oktivo.connections.oauth import CallTokens, SignInNeeded
from oktivo.core.auth import authorize
from oktivo.core.content import Content, read_content
from oktivo.core.http import Header, PreparedRequest, Reply
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.mcp.results import read_result
from oktivo.core.replies import WITHHELD, status_failure
from oktivo.core.request import FixedParams, with_headers
from oktivo.core.results import CallFailure, Ending
from oktivo.core.truncation import cut_result
from oktivo.outbound.retries import retry_delay
from oktivo.outbound.sender import SendError
from oktivo.outbound.signing import signature_headers
from tools_app.runtime.log_entry import scrubber_for
from tools_app.runtime.mcp_sessions import Send, call_remote
from tools_app.runtime.prepare import masked_values
from tools_app.runtime.run import Run

logger = logging.getLogger(__name__)

HANDED_BACK = "handedBack"

_MOCK_SENTENCE = "This is a mock result. A real endpoint must be connected before this tool works."

_LATE_ANSWER_SECONDS = 60

# At the deadline the sender gives up on an unsent request. Wait this long for it to report that.
_GRACE_SECONDS = 0.03
_SHORTEST_ATTEMPT_SECONDS = 0.05
# A 503 this quick was sent before any work began. A slower one may be a proxy that gave up.
_QUICK_REFUSAL_SECONDS = 2


@dataclass(slots=True)
class Attempt:
    number: int
    allowed: int
    was_sent: bool = True
    retry_after: str = ""


async def execute(run: Run) -> Ending:
    """Sends the request, or answers here for a tool that has none. A failure is an `Ending`."""
    try:
        result = (
            await _send(run, run.prepared.request)
            if run.prepared.request
            else await run.compute(_answer_here, run)
        )
    except CallFailure as failure:
        return run.fail(failure)
    except Exception:
        logger.exception("Call %s failed inside Oktivo", run.log_id)
        return run.fail(CallFailure("internal_error", "Oktivo failed while running this call"))
    return Ending("succeeded", result)


async def _send(run: Run, request: PreparedRequest) -> Json:
    breaker, customer_id = run.runtime.breaker, run.toolbox.customer_id
    try:
        if not run.call.is_test:
            breaker.admit(run.tool, customer_id)
        result = await send_with_retries(run, request)
    except CallFailure as failure:
        is_ours = failure.code in ("blocked_url", "internal_error") or isinstance(
            failure, SignInNeeded
        )
        run.delivery.is_endpoint_at_fault = not is_ours and (
            run.delivery.may_have_landed or not failure.is_refusal
        )
        if run.delivery.attempts and not run.call.is_test and failure.code != "internal_error":
            breaker.note(run.tool, customer_id, failure)
        raise
    breaker.note(run.tool, customer_id, None)
    return result


async def send_with_retries(run: Run, request: PreparedRequest) -> Json:
    """Returns the result for the model. Raises `CallFailure`."""
    spec, auth = run.tool.spec, run.tool.auth
    allowed = 1 + (spec.max_retries if spec.retry_on_failure else 0)
    number, tokens = 0, CallTokens(run.runtime.tokens, auth, run.deadline)
    while True:
        if token := await tokens.get():
            run.secrets, run.redactor = tokens.add_to(run.secrets), tokens.add_to(run.redactor)
        number += 1
        attempt = Attempt(number, allowed)
        try:
            return await _attempt(
                run, authorize(_add_headers(run, request), auth, access_token=token), attempt
            )
        except CallFailure as failure:
            if tokens.renew_after(failure.status):
                allowed += 1
                continue
            pause = retry_delay(number, attempt.retry_after, datetime.now(UTC))
            has_time = time.monotonic() + pause + _SHORTEST_ATTEMPT_SECONDS < run.deadline
            if number >= allowed or not has_time or not _may_retry(run, attempt, failure):
                raise
        await asyncio.sleep(pause)


async def _attempt(run: Run, request: PreparedRequest, attempt: Attempt) -> Json:
    started, run.delivery.was_in_doubt_before = time.monotonic(), run.delivery.may_have_landed
    entry: dict[str, Json] = {"status": None, "error": None, "durationMs": 0}
    run.delivery.attempts.append(entry)
    run.delivery.status = run.delivery.content = None
    # Assumed until the reply says otherwise, so that even a fault of ours errs on the safe side.
    run.delivery.may_have_landed = run.tool.is_write
    try:
        reply = await _exchange(run, request, attempt)
        attempt.retry_after = reply.retry_after
        return await interpret(run, reply, attempt)
    except CallFailure as failure:
        entry["error"] = failure.code
        if not (attempt.was_sent and may_have_landed(failure, time.monotonic() - started)):
            run.delivery.may_have_landed = run.delivery.was_in_doubt_before
        raise
    finally:
        run.delivery.has_sent |= attempt.was_sent
        entry["status"] = run.delivery.status
        entry["durationMs"] = round((time.monotonic() - started) * 1000)


async def _exchange(run: Run, request: PreparedRequest, attempt: Attempt) -> Reply:
    try:
        if run.tool.spec.mcp:
            return await call_remote(run, request, partial(_deliver, run))
        return await _deliver(run, partial(run.runtime.sender.send, request))
    except SendError as error:
        attempt.was_sent, run.delivery.status = error.sent, error.status
        raise CallFailure(error.code, error.detail, status=error.status) from None


async def _deliver(run: Run, send: Send) -> Reply:
    """Waits for the reply until the deadline. A write goes on listening after that."""
    deadline = run.deadline
    if not run.tool.is_write:
        if run.runtime.capacity.calls > 1:
            # Calls that arrived together then send together, which the system does more cheaply.
            await asyncio.sleep(0)
        return await send(send_by=deadline, answer_by=deadline, resendable=True)
    listening = run.runtime.spawn(
        send(send_by=deadline, answer_by=deadline + _LATE_ANSWER_SECONDS, resendable=False)
    )
    await asyncio.wait([listening], timeout=deadline + _GRACE_SECONDS - time.monotonic())
    if listening.done():
        return listening.result()
    run.delivery.late_reply = listening
    raise CallFailure("timeout", f"The endpoint didn't answer in {run.tool.spec.timeout_ms} ms")


async def interpret(run: Run, reply: Reply, attempt: Attempt) -> Json:
    """Turns a reply into the result for the model. Raises `CallFailure`."""
    run.size += len(reply.body)
    return await run.compute(_interpret, run, reply, attempt)


def _interpret(run: Run, reply: Reply, attempt: Attempt) -> Json:
    # A test shows its reply, and an MCP server's is unwrapped, so those are parsed in any case.
    may_stay_raw = 200 <= reply.status < 300 and not (run.call.is_test or run.tool.spec.mcp)
    content = read_content(reply, partial(_is_clean, run) if may_stay_raw else None)
    run.delivery.status, run.delivery.content = reply.status, content.scrubbed(run.redactor)
    if not 200 <= reply.status < 300 or content.is_server_fault:
        quotable = run.delivery.content.masked_by(scrubber_for(run).scrub)
        told = run.delivery.content
        if run.tool.shaper.rules:
            told = quotable = WITHHELD
        raise status_failure(reply.status, told, quotable, attempt.number, attempt.allowed)
    scrubbed: Content | None = run.delivery.content
    if run.tool.spec.mcp:
        scrubbed = None
        content = read_result(
            reply.status,
            content,
            run.redactor,
            is_write=run.tool.is_write,
            narrow=run.tool.shaper.narrow,
        )
    shaper, bindings = run.tool.shaper, run.prepared.bindings
    if shaper.needs_bindings:
        bindings = replace(bindings, headers=reply.headers)
    result, saved = shaper.shape(
        reply.status, content, run.redactor, run.call_id, bindings, scrubbed
    )
    # An echoed secret must not travel on, through `{{saved.…}}`, to another tool's origin.
    run.to_save = run.secrets.json(saved) if saved else saved
    return result


def _is_clean(run: Run, written: bytes) -> bool:
    return not (run.redactor.may_be_in(written) or run.tool.sensitive.may_be_in(written))


def may_have_landed(failure: CallFailure, seconds: float) -> bool:
    """Whether a write that was sent, and failed after this many seconds, may have taken effect."""
    if failure.code == "declared_failure":
        return False
    if failure.status == 503:
        return seconds > _QUICK_REFUSAL_SECONDS
    # A server can fail after its work is done, and a 3xx often follows success.
    return not (400 <= (failure.status or 0) < 500 or failure.status == 501)


def _may_retry(run: Run, attempt: Attempt, failure: CallFailure) -> bool:
    is_cut_off = failure.code in ("connection_failed", "timeout")
    status = failure.status if failure.code == "http_status_error" else None
    if run.tool.spec.effect == "write":
        return (is_cut_off and not attempt.was_sent) or status == 429
    return is_cut_off or status in (408, 429) or (status or 0) >= 500


def _add_headers(run: Run, request: PreparedRequest) -> PreparedRequest:
    """Adds the idempotency key and the trace, which attempts share, and this one's signature."""
    added: tuple[Header, ...] = ()
    if run.tool.is_write and all(name.lower() != "idempotency-key" for name, _ in request.headers):
        added += (("Idempotency-Key", run.idempotency_key),)
    if run.traceparent and run.runtime.tracer:
        added += (("traceparent", run.traceparent),)
    if run.tool.wire_spec.traits.is_signed:
        now = datetime.now(UTC)
        secrets = [
            key for key, until in run.toolbox.secrets_for(run.tool) if not until or now < until
        ]
        added += signature_headers(secrets, run.idempotency_key, request.body or b"", now)
    run.delivery.added_headers = added
    return with_headers(request, *added) if added else request


def _answer_here(run: Run) -> Json:
    tool = run.tool
    if tool.built_in:
        return tool.built_in(run.prepared.values["argument"])
    if tool.spec.mock:
        return cut_result(_mock(run))
    if run.call.hands_back:
        return {HANDED_BACK: _inputs(run)}
    detail = "A local tool runs only through chat, or at the agent's toolCallbackUrl"
    raise CallFailure("channel_not_supported", detail)


def _inputs(run: Run) -> JsonObject:
    """The fixed parameters and the arguments, which override them, with secrets masked."""
    masked = masked_values(run.tool, run.prepared.values)
    user = {**run.user, **{name: masked["user"][name] for name in ("auth_token", "creds")}}
    values = FixedParams(run.tool.spec).add_to(
        {**run.prepared.values, "secrets": masked["secrets"], "user": user}
    )
    return {**values["fixed"], **values["argument"]}


def _mock(run: Run) -> JsonObject:
    spec = run.tool.spec
    result, run.to_save = run.tool.shaper.shape_mock(
        spec.mock_response, run.redactor, run.prepared.bindings
    )
    defaults = {name: p["default"] for name, p in spec.parameters.items() if "default" in p}
    return {
        "success": True,
        "mock": True,
        "result": _MOCK_SENTENCE if spec.mock_response is None else result,
        "params": {**defaults, **_inputs(run)},
        "user": {name: run.user.get(name) for name in ("id", "name", "role")},
    }
