"""What a claim keeps, encrypted, in order to run its call later or to answer a repeat."""

from dataclasses import fields
from datetime import UTC, datetime

from oktivo.connections.encryption import seal, unseal
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.results import AWAITING_APPROVAL, CallFailure, Ending, failed
from oktivo.core.stored import read_record
from oktivo.db.bulk import new_row
from tools_app.models import Claim
from tools_app.runtime.log_entry import INTERRUPTED
from tools_app.runtime.run import Call, Run

HELD = Ending("held", AWAITING_APPROVAL, "confirmation_required", "Waiting for approval")
DECLINED = failed(CallFailure("declined", "The action was declined, and nothing was done."))
EXPIRED = failed(
    CallFailure("confirmation_expired", "The approval didn't come in time, and nothing was done.")
)

_CALL_FIELDS = [field.name for field in fields(Call)]
_ERASED = "The conversation has been erased, and this call's result with it."


def seal_call(run: Run) -> str:
    """The call with every value that it uses fixed, so that it runs later as it would now."""
    used = {(p.source, p.path[0]) for p in run.tool.placeholders if p.path}
    frozen = {
        **{name: getattr(run.call, name) for name in _CALL_FIELDS},
        "call_id": run.call_id,
        "arguments": run.arguments,
        "user": {name: value for name, value in run.user.items() if name != "creds"},
        "variables": {k: v for k, v in run.values["variable"].items() if ("variable", k) in used},
        "saved": {k: v for k, v in run.values["saved"].items() if ("saved", k) in used},
    }
    return seal(
        {
            "call": frozen,
            "displayName": run.tool.spec.title,
            "fingerprint": run.tool.fingerprint,
            "now": run.values.get("now", ""),
        }
    )


def open_call(claim: Claim) -> tuple[Call, str]:
    """The stored call, and the fingerprint that its tool had."""
    kept = unseal(claim.sealed_call)
    return read_record(Call, kept["call"]), kept["fingerprint"]


def stored_now(claim: Claim) -> str:
    """The `{{now}}` of the stored call's request, if it has one."""
    return str(unseal(claim.sealed_call).get("now", ""))


def describe_hold(claim: Claim) -> JsonObject:
    kept = unseal(claim.sealed_call)
    return {
        "id": claim.confirmation_id,
        "name": claim.tool_name,
        "displayName": kept["displayName"],
        "input": kept["call"]["arguments"],
        "expiresAt": claim.ends_at,
    }


def settled(
    claim: Claim, ending: Ending, run: Run | None = None, *, is_told: bool = False
) -> Claim:
    """A copy of the claim once its call has ended so. `run` is the one that sent it."""
    claim = new_row(Claim, **vars(claim))
    claim.state, claim.told_after_ms = ending.outcome, 0 if is_told else None
    saved = run.to_save if run else {}
    claim.sealed_answer = seal([ending.result, ending.error, ending.detail, saved])
    if ending.outcome != "unknown":
        claim.sealed_call = ""
        if not (_passes_key_on(claim, run) if ending.outcome == "failed" else claim.window_ms):
            claim.intent = None
    return claim


def _passes_key_on(claim: Claim, run: Run | None) -> bool:
    """After a 503 the next identical write has the same key, until the endpoint takes one in."""
    statuses = {attempt["status"] for attempt in run.attempts} if run else set()
    return 503 in statuses or (bool(claim.inherited_key) and statuses <= {None, 429})


def present_ending(claim: Claim) -> tuple[Ending, JsonObject]:
    """How the claim's call stands now, and the values that it saved."""
    state = claim.state_at(datetime.now(UTC))
    if state in ("held", "expired"):
        return (HELD if state == "held" else EXPIRED), {}
    if claim.state == "running" or (state == "unknown" and not claim.sealed_answer):
        return INTERRUPTED, {}
    if not claim.sealed_answer:
        gone = failed(CallFailure("declined", _ERASED))
        return (Ending("succeeded", {"message": _ERASED}) if state == "succeeded" else gone), {}
    result, error, detail, saved, *_ = unseal(claim.sealed_answer)
    return Ending(state, result, error, detail), saved  # type: ignore[arg-type]
