"""Turns an MCP server's answer into the content that a tool's reply rules apply to."""

from collections.abc import Callable

from oktivo.core.content import Content, read_content
from oktivo.core.http import Reply
from oktivo.core.jsonvalue import Json, JsonObject, as_text
from oktivo.core.redaction import Redactor
from oktivo.core.replies import explain
from oktivo.core.results import CallFailure

_INTERNAL_ERROR = -32603
# The protocol's codes for a request that was turned away before any tool ran. Servers use others
# for a timeout, a lost connection or a crash.
_NOTHING_RAN = (-32700, -32600, -32601, -32602, -32020, -32021, -32022, -32042)


def read_result(
    status: int,
    answer: Content,
    redactor: Redactor,
    *,
    is_write: bool = False,
    narrow: Callable[[Content], Content] = lambda reason: reason,
) -> Content:
    """Raises `CallFailure`, which carries the server's own words when it refused."""

    def refuse(detail: str, reason: Content) -> CallFailure:
        explanation = explain(narrow(reason.scrubbed(redactor)))
        return CallFailure("declared_failure", detail, status=status, explanation=explanation)

    problem = "The reply isn't the result of an MCP tool"
    match answer.value:
        case {"error": {"code": code}} if code == _INTERNAL_ERROR:
            problem = f"The MCP server had an internal error ({code})"
        case {"error": {"code": int(code)}} if is_write and code not in _NOTHING_RAN:
            problem = f"The MCP server gave an error ({code}), and the tool may have run"
        case {"error": {"code": int(code), "message": str(text)}}:
            raise refuse(f"The MCP server refused the call ({code})", Content(text, False))
        case {"result": {"resultType": "input_required"}}:
            problem = "The MCP server asked for more input, which a call can't give"
        case {"result": {"isError": True} as result}:
            raise refuse("The MCP tool answered with an error", _read_error(result))
        case {"result": {"content": list()} | {"structuredContent": _} as result}:
            return _read_success(result)
    raise CallFailure("invalid_function_response", problem, status=status)


def _read_success(result: JsonObject) -> Content:
    """Rules read the structured part. Without them, the model also gets a text that says more."""
    told, data = _blocks(result), result.get("structuredContent")
    if data is None:
        return told
    both = None if told.is_empty or _repeats(told, data) else {"text": told.value, "data": data}
    return Content(data, True, whole=both)


def _read_error(result: JsonObject) -> Content:
    told, data = _blocks(result), result.get("structuredContent")
    if data is None or _repeats(told, data):
        return told
    if told.is_empty:
        return Content(data, True)
    # Only words go under `message`, which `responseFields` lets through.
    return Content({"text" if told.is_json else "message": told.value, "data": data}, True)


def _repeats(told: Content, data: Json) -> bool:
    """SDKs copy the structured part into the text, and wrap what is no object in `result`."""
    inner = data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data
    items = inner if isinstance(inner, list) else [inner]
    return told.value in (data, inner) or as_text(told.value) == "\n".join(map(as_text, items))


def _blocks(result: JsonObject) -> Content:
    """Many servers put JSON in their text, and give a list as one block for each item."""
    blocks = result.get("content")
    texts = [_text_of(block) for block in blocks] if isinstance(blocks, list) else []
    parts = [read_content(Reply(200, text.encode())) for text in texts]
    if not parts or not all(part.is_json and not part.xml for part in parts):
        return Content("\n".join(texts), False)
    return parts[0] if len(parts) == 1 else Content([part.value for part in parts], True)


def _text_of(block: Json) -> str:
    match block:
        case {"text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"uri": str(uri)} | {"resource": {"uri": str(uri)}}:
            return uri
        case {"data": str(data), "mimeType": str(media_type)}:
            return f"({len(data.rstrip('=')) * 3 // 4} bytes of {media_type})"
    return as_text(block)
