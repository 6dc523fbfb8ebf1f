"""A claimed call's result, for whoever asks later. Its claim holds it, so any process can."""

import time
from datetime import UTC, datetime

from logs_app.entries import load_log
from oktivo.core.errors import NotFound
from oktivo.core.results import CallResult, still_running
from tools_app.models import Claim
from tools_app.runtime.claims import current_ending, load_claim, start_window
from tools_app.runtime.idempotency import wait_until_settled
from tools_app.runtime.process import Runtime
from tools_app.runtime.read_backs import READ_BACK
from tools_app.runtime.stored_calls import describe_hold


async def wait_for_result(
    runtime: Runtime, agent_id: str, log_id: str, seconds: float, *, tells_model: bool = True
) -> CallResult:
    """It is pending if the call still runs after `seconds`. Checks no permission for the agent."""
    deadline = time.monotonic() + seconds
    claim = await runtime.query(_find_claim, agent_id, log_id)
    claim = claim and await wait_until_settled(runtime, claim, deadline)
    if claim is None or (log := await runtime.query(load_log, claim.id)) is None:
        raise NotFound("Call not found")
    state = claim.state_at(datetime.now(UTC))
    if tells_model and state in ("succeeded", "failed") and claim.told_after_ms is None:
        await runtime.query(start_window, claim)
    return CallResult(
        still_running() if state == "running" else current_ending(claim)[0],
        log.call_id,
        claim.id,
        log.duration_ms,
        len(log.detail["attempts"]),
        confirmation=describe_hold(claim) if state == "held" else None,
    )


def _find_claim(agent_id: str, log_id: str) -> Claim | None:
    """The call's own claim, or that of the call which it joined."""
    log = load_log(log_id)
    if log is None or log.agent_id != agent_id:
        return None
    claim = load_claim(log.detail.get("repeatOf", log_id))
    return claim if claim and claim.state != READ_BACK else None
