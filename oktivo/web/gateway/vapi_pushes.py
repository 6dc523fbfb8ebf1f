"""Tells a live Vapi call of a result that Vapi didn't wait for."""

import math
import time
from contextlib import suppress

from logs_app.entries import amend_log
from oktivo.core.errors import Refusal
from oktivo.core.formats import vapi
from oktivo.core.http import PreparedRequest
from oktivo.core.jsonvalue import dump_json
from oktivo.core.results import CallResult
from oktivo.outbound.sender import SendError
from tools_app.runtime import Runtime, wait_for_result

_SECONDS_TO_PUSH = 5
_HEADERS = (("Content-Type", "application/json"),)


async def push_result(
    runtime: Runtime, agent_id: str, control_url: str, tool_name: str, result: CallResult
) -> None:
    """Waits for a pending call first. Nothing is pushed if its conversation is erased meanwhile."""
    with suppress(Refusal):
        log_id, was_pending = result.log_id, result.ending.outcome == "pending"
        if was_pending:
            result = await wait_for_result(runtime, agent_id, log_id, math.inf, tells_model=False)
        body = dump_json(vapi.late_message(tool_name, result))
        if problem := await _post(runtime, control_url, body):
            await runtime.query(amend_log, log_id, note=f"Vapi wasn't told the result: {problem}")
        elif was_pending:
            # The model has heard, so the repeat window starts.
            await wait_for_result(runtime, agent_id, log_id, 0)


async def _post(runtime: Runtime, url: str, body: bytes) -> str:
    """What went wrong, if anything. The URL steers the call, so it is never quoted."""
    request = PreparedRequest("POST", url, _HEADERS, body)
    deadline = time.monotonic() + _SECONDS_TO_PUSH
    try:
        reply = await runtime.sender.send(
            request, send_by=deadline, answer_by=deadline, resendable=True
        )
    except SendError as error:
        return error.code
    return "" if 200 <= reply.status < 300 else f"HTTP {reply.status}"
