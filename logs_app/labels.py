"""A call's error code in words, for pages and alerts."""

_ERRORS = {
    "http_status_error": "The endpoint answered with an error",
    "declared_failure": "The reply reported a failure",
    "confirmation_required": "Waiting for approval",
    "read_back_required": "To be read back to the caller",
    "confirmation_expired": "Not approved in time",
    "possible_repeat": "A possible repeat",
    "earlier_call_waiting": "An earlier call was waiting",
    "rule_not_met": "A rule wasn't met",
    "timeout": "No answer in time",
    "blocked_url": "The address is blocked",
    "circuit_open": "Paused after repeated failures",
    "invalid_json_response": "The reply wasn't JSON",
    "invalid_function_response": "The reply had the wrong form",
    "response_field_missing": "The reply lacked a field",
    "response_too_large": "The reply was too large",
    "integration_unavailable": "No credential was available",
    "missing_value": "A value was missing",
    "channel_not_supported": "This caller can't run the tool",
}


def error_label(code: str) -> str:
    return _ERRORS.get(code) or code.replace("_", " ").capitalize()
