"""What the exports for voice platforms share."""

from collections.abc import Mapping

from oktivo.core.jsonvalue import JsonObject, as_text
from oktivo.core.spec import ToolSpec

# An export is pasted into other people's pages, so it holds this and never a key.
KEY_PLACEHOLDER = "YOUR_OKTIVO_KEY"
KEY_HEADERS = {"Authorization": f"Bearer {KEY_PLACEHOLDER}"}


def platform_timeout_ms(spec: ToolSpec) -> int:
    """The platform's timeout. It outlasts the tool's deadline, so our answer reaches the model."""
    return spec.timeout_ms + 5000


def waiting_url(url: str, spec: ToolSpec) -> str:
    """For a platform that takes a result only as its request's answer, however long that takes."""
    return f"{url}?wait=true" if spec.answers_early else url


def start_variables(results: JsonObject, specs: Mapping[str, ToolSpec], today: str) -> JsonObject:
    """A start's results as a prompt's variables: each whole, and each of its `responseFields`.

    All are text, and none is left out, since a platform may fail a call that lacks one.
    """
    fields = {
        f"{name}_{field}": result.get(field) if isinstance(result, dict) else None
        for name, result in results.items()
        if name in specs
        for field in specs[name].response_fields
    }
    values = {**fields, **results, "today": today}
    return {name: "" if value is None else as_text(value) for name, value in values.items()}
