"""The log's codes, in the words that pages use."""

from logs_app.models import CallLog
from oktivo.core.formats import MODEL_FORMATS, PLATFORMS

SOURCES = {
    "api": "API",
    "test": "Test",
    "playground": "Playground",
    "chat": "Chat",
    "mcp": "MCP",
    **{name: platform.label for name, platform in PLATFORMS.items()},
    "start": "Start of a call",
    **{name: translation.label for name, translation in MODEL_FORMATS.items()},
    "internal": "Agent server",
}

_ASK_OWNER = "The other system wasn't working. Help the caller by hand, and tell whoever runs it."
_TEST_IT = "The other system's reply wasn't what the tool expects. Test the tool, and correct it."
_ADVICE = {
    "invalid_arguments": "The agent was told what to correct. If it keeps happening, describe the "
    "tool's parameters more clearly.",
    "declared_failure": "Open the call to read the other system's reason.",
    "confirmation_required": "Approve or decline it under Needs attention.",
    "read_back_required": "Nothing to do: it runs once the caller agrees.",
    "declined": "Nothing was done. Tell the caller, if they are waiting for it.",
    "confirmation_expired": "Nothing was done. Ask the caller whether they still want it.",
    "call_limit_reached": "Help the caller by hand, or raise the tool's limit.",
    "rule_not_met": "Nothing to do, unless this caller should have passed: then check the rule.",
    "possible_repeat": "Nothing to do: the agent was told to ask the caller first.",
    "earlier_call_waiting": "Nothing to do: the agent was told to try again afterwards.",
    "blocked_url": "Give the tool a public address, or ask your operator to allow this one.",
    "response_too_large": "Change the tool so that it asks for less.",
    "integration_unavailable": "Check the tool's connection, and sign in again if it asks.",
    "missing_value": "Check that the agent has the value, or runs the tool that saves it first.",
    "channel_not_supported": "Give the tool a URL, or use it only where your own code can run it.",
    "tool_not_found": "Link the tool to this agent, or take it out of the agent's instructions.",
    "internal_error": "Tell whoever runs Oktivo for you, and give them the call's log ID.",
    **dict.fromkeys(("timeout", "connection_failed", "circuit_open"), _ASK_OWNER),
    **dict.fromkeys(
        ("invalid_json_response", "invalid_function_response", "response_field_missing"), _TEST_IT
    ),
}


def name_caller_of(log: CallLog) -> str:
    """Empty if the call didn't say who was calling."""
    shown = [log.caller_number, log.user_id and f"User {log.user_id}"]
    is_hidden = log.number_key or log.user_key
    return " · ".join(filter(None, shown)) or ("Hidden by the tool's settings" if is_hidden else "")


def advise(log: CallLog) -> str:
    """What a person should do about a call that didn't succeed."""
    if log.outcome == "succeeded" or log.is_running:
        return ""
    if log.outcome == "unknown":
        return "Look in the other system to see whether it happened, before anyone tries again."
    if log.error != "http_status_error" or not log.status:
        return _ADVICE.get(log.error, "Open the call to see what was sent and what came back.")
    if log.status in (401, 403):
        return "The other system refused access. Check the tool's credential and what it may do."
    if log.status == 404:
        return (
            "The other system found nothing there. Check the caller's details, then the tool's URL."
        )
    if log.status == 429:
        return "The other system is getting too many requests. Ask its owner for a higher limit."
    if log.status >= 500:
        return _ASK_OWNER
    return "The other system turned the request down. Open the call to read its reason."
