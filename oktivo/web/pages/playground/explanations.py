"""What a call's result or a turn's end means, for someone who doesn't read JSON."""

from logs_app.labels import error_label
from logs_app.models import CallLog
from oktivo.core.jsonvalue import JsonObject
from oktivo.web.pages.logs.labels import advise

_WAITS = {
    "confirmation_required": "It waits for a person's approval.",
    "read_back_required": "The agent must read it back, and the caller must agree, before it runs.",
}


def explain_call(call: JsonObject) -> str:
    error, result = call.get("error") or "", call["result"]
    if call["outcome"] == "pending":
        return "It carries on in the background. The agent hears the result later."
    if call.get("repeated"):
        return "The same call had just been made, so the model gets that call's answer again."
    if call["outcome"] == "succeeded":
        if call.get("mock"):
            return "Nothing was sent. The model gets the mock answer."
        if result in (None, "", [], {}):
            return "It worked, but the answer is empty."
        return "It worked, and the model gets the answer."
    status = result.get("status") if isinstance(result, dict) else None
    log = CallLog(outcome=call["outcome"], error=error, status=status)
    return _WAITS.get(error) or f"{error_label(error or call['outcome'])}. {advise(log)}"


def explain_ending(done: JsonObject, *, is_silent: bool) -> str:
    """Empty unless something is amiss. `is_silent`: nothing was said since the last call."""
    if done["toolCalls"] or done["confirmation"]:
        return ""
    if done.get("cutOff"):
        return "The model reached its length limit, so its reply is cut off. Ask for less at once."
    if is_silent:
        return "The model's reply was empty, so a caller would hear nothing. Try another message."
    return ""
