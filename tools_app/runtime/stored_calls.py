"""The call that a claim keeps, encrypted, so that it can be approved or sent again later."""

from dataclasses import fields

from oktivo.connections.encryption import decrypt, encrypt
from oktivo.core.caller import CALLER_NUMBER
from oktivo.core.results import Confirmation
from oktivo.core.stored import read_record
from tools_app.models import Claim
from tools_app.runtime.run import Call, Run

_CALL_FIELDS = [field.name for field in fields(Call) if field.name not in ("caller_said", "waits")]


def encrypt_call(run: Run) -> str:
    """Encrypts the call with the values that it uses, so that it runs later as it would now."""
    used = {(p.source, p.path[0]) for p in (*run.tool.placeholders, *run.tool.judged) if p.path}
    if run.tool.needs_bindings and not run.prepared.caller.number:
        # An agent's own variable must not come back as the call's, which rules would trust.
        used_number = run.prepared.values["variable"].get(CALLER_NUMBER)
        if used_number == run.toolbox.agent.variables.get(CALLER_NUMBER):
            used.discard(("variable", CALLER_NUMBER))
    frozen = {
        **{name: getattr(run.call, name) for name in _CALL_FIELDS},
        "call_id": run.call_id,
        "arguments": run.prepared.arguments,
        "user": {name: value for name, value in run.user.items() if name != "creds"},
        "variables": {
            k: v for k, v in run.prepared.values["variable"].items() if ("variable", k) in used
        },
        "saved": {k: v for k, v in run.prepared.values["saved"].items() if ("saved", k) in used},
    }
    return encrypt(
        {
            "call": frozen,
            "displayName": run.tool.spec.title,
            "fingerprint": run.tool.fingerprint,
            "now": run.prepared.values.get("now", ""),
        }
    )


def open_call(claim: Claim) -> tuple[Call, str]:
    """The stored call, and the fingerprint that its tool had."""
    kept = decrypt(claim.sealed_call)
    return read_record(Call, kept["call"]), kept["fingerprint"]


def stored_now(claim: Claim) -> str:
    """The `{{now}}` of the stored call's request, if it has one."""
    return str(decrypt(claim.sealed_call).get("now", ""))


def describe_hold(claim: Claim) -> Confirmation:
    kept = decrypt(claim.sealed_call)
    return {
        "id": claim.confirmation_id,
        "name": claim.tool_name,
        "displayName": kept["displayName"],
        "input": kept["call"]["arguments"],
        "expiresAt": claim.ends_at,
    }
