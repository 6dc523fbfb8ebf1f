"""What a fingerprint covers. It is stored with held calls, so it must survive an upgrade.

A field counts only when it is off its default, so adding one changes no stored fingerprint.
Changing a field's default, or the order of the fields, does.
"""

from typing import Any

from oktivo.core.api_model import ApiModel
from oktivo.core.jsonvalue import JsonObject

# The first release counted these even at their defaults. This is a record: never add to it.
_ALWAYS_COUNTED = {
    "ToolSpec": {
        *("display_name", "parameter_schema", "strict", "kind", "mcp", "method", "base_url"),
        *("path", "query", "headers", "body_type", "body_template", "fixed_params", "send_null"),
        *("effect", "timeout_ms", "retry_on_failure", "max_retries", "response_fields"),
        *("required_fields", "save_fields", "fail_when", "sensitive_params", "log_bodies"),
        *("requires_confirmation", "repeat_window_ms", "max_calls_per_conversation", "messages"),
        *("mock", "mock_response", "parent_tool_id", "is_active"),
    },
    "HeaderRow": {"value", "enabled"},
    "QueryRow": {"value", "enabled", "style"},
    "RemoteTool": {"parameter_names", "header_params"},
}


def counted_fields(model: ApiModel) -> JsonObject:
    return model.model_dump(mode="json", exclude=_uncounted(model))


def _uncounted(value: object) -> dict[Any, Any]:
    """As pydantic's `exclude` takes it, for the models at any depth."""
    if isinstance(value, ApiModel):
        always = {n for base in type(value).__mro__ for n in _ALWAYS_COUNTED.get(base.__name__, ())}
        defaults = {
            name: True
            for name, field in type(value).model_fields.items()
            if name not in always
            and getattr(value, name) == field.get_default(call_default_factory=True)
        }
        return _uncounted(dict(value)) | defaults
    if isinstance(value, dict | tuple | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {key: inner for key, item in items if (inner := _uncounted(item))}
    return {}
