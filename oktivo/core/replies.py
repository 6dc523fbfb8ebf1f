"""From an endpoint's reply to the result that the model gets."""

import html
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from email.message import Message
from functools import lru_cache

from pydantic_core import from_json

from oktivo.core.errors import as_field_error
from oktivo.core.expressions import Picker
from oktivo.core.http import Reply
from oktivo.core.jsonvalue import Json, JsonObject, as_text
from oktivo.core.redaction import Redactor
from oktivo.core.results import CallFailure
from oktivo.core.spec import ToolSpec
from oktivo.core.truncation import cut_result, cut_text

_EXPLANATION_BYTES = 4000
_DETAIL_BYTES = 300
_CUT_NOTE = "… [truncated: the reply ran past its Content-Length]"
# The keys under which APIs put their error messages.
_ERROR_KEY = re.compile(
    r"(user|validation)?_?(errors?|err|failure|fault)_?(messages?|msg|description|text|reason|code)?"
    r"|(status_?)?(messages?|msg)|reason|details?|code",
    re.IGNORECASE,
)
_BINARY = re.compile(r"(image|audio|video|font)/(?!svg)|application/(pdf|zip)")
_TITLE = re.compile(r"<title[^<>]*>([^<]*)", re.IGNORECASE)
# Half of an emoji, as left by a server that cut a string short. The other escapes are matched
# only to step over them.
_ESCAPES = re.compile(r"\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True, slots=True)
class Content:
    """A reply's body: a JSON value, or else text."""

    value: Json
    is_json: bool
    media_type: str = ""

    @property
    def is_empty(self) -> bool:
        return not self.is_json and not self.value.strip()

    def scrubbed(self, redactor: Redactor) -> "Content":
        value = redactor.json(self.value)
        return self if value is self.value else Content(value, self.is_json, self.media_type)


def read_content(reply: Reply) -> Content:
    media_type, charset = _read_content_type(reply.content_type)
    if _BINARY.match(media_type):
        return Content(f"({len(reply.body)} bytes of {media_type})", False, media_type)
    text = reply.body.decode(charset, errors="replace").removeprefix("\ufeff")
    if "json" in media_type or text.lstrip()[:1] in ("{", "["):
        try:
            if "\\ud" in text or "\\uD" in text:
                text = _ESCAPES.sub(lambda match: "\ufffd" if match[1] else match[0], text)
            return Content(from_json(text), True, media_type)
        except ValueError:
            pass
    return Content(text + _CUT_NOTE if reply.is_cut else text, False, media_type)


def explain(content: Content) -> Json:
    """An endpoint's own reason, short enough for a model and without a page's markup."""
    if content.is_json:
        return cut_result(content.value, _EXPLANATION_BYTES)
    text: str = content.value.strip()
    is_page = text[:15].lower().startswith(("<!doctype html", "<html", "<head", "<body", "<h1"))
    if is_page or ("html" in content.media_type and text.startswith("<")):
        title = _TITLE.search(text)
        text = re.sub("[<>]", "", html.unescape(title[1])).strip() if title else ""
    return cut_text(text, _EXPLANATION_BYTES)


def status_failure(
    status: int, content: Content, quotable: Content, attempt: int, attempts: int
) -> CallFailure:
    """Pass `quotable` with sensitive values already masked: truncating could leave half of one."""
    explanation = explain(content)
    quoted = explanation if quotable.value is content.value else explain(quotable)
    reason = "Redirects are never followed" if 300 <= status < 400 else as_text(quoted)
    detail = f"HTTP {status} (attempt {attempt}/{attempts}): {cut_text(reason, _DETAIL_BYTES)}"
    return CallFailure(
        "http_status_error", detail.removesuffix(": "), status=status, explanation=explanation
    )


class ReplyShaper:
    """One tool's rules for a 2xx reply. Raises `Invalid` for an expression that can't be used."""

    def __init__(self, spec: ToolSpec) -> None:
        self._spec = spec
        with as_field_error("responseFields"):
            self._fields = {name: Picker(path) for name, path in spec.response_fields.items()}
        with as_field_error("saveFields"):
            self._saves = {name: Picker(path) for name, path in spec.save_fields.items()}
        with as_field_error("failWhen"):
            self._fail_when = Picker(spec.fail_when) if spec.fail_when else None

    def shape(
        self, status: int, content: Content, redactor: Redactor, call_id: str
    ) -> tuple[Json, JsonObject]:
        """Returns the model's result, and the values to save, unmasked. Raises `CallFailure`."""
        value = self._unwrap(status, content, call_id)
        shown = redactor.json(value)
        if self._fail_when and self._fail_when.pick(value):
            if self._fields:
                shown = self._pick_refusal(shown, self._fail_when.fields)
            explanation = explain(Content(shown, content.is_json, content.media_type))
            detail = f"The reply matched failWhen: {self._spec.fail_when}"
            raise CallFailure("declared_failure", detail, status=status, explanation=explanation)
        if self._fields:
            shown = self._pick(shown)
            if missing := [name for name in self._spec.required_fields if shown[name] is None]:
                detail = f"The reply has no {', '.join(missing)}"
                raise CallFailure("response_field_missing", detail, status=status)
        elif content.is_empty:
            shown = {"status": status, "message": "The request succeeded, with no content."}
        return cut_result(shown), self.pick_saved(value)

    def narrow(self, refusal: Content) -> Content:
        """With `responseFields`, the rest of an error's JSON is no more the model's to see."""
        if not (self._fields and refusal.is_json):
            return refusal
        value = self._keep_reasons(refusal.value)
        if isinstance(value, dict):
            picked = self._pick(refusal.value)
            value = {name: item for name, item in picked.items() if item is not None} | value
        return Content(value, True, refusal.media_type)

    def _keep_reasons(self, value: Json) -> Json:
        if isinstance(value, list):
            return [kept for item in value if (kept := self._keep_reasons(item)) != {}]
        if not isinstance(value, dict):
            return value
        kept = {}
        for key, item in value.items():
            # Many APIs list what is wrong with an argument under its name.
            is_advice = key in self._spec.parameters and isinstance(item, list)
            if _ERROR_KEY.fullmatch(key) or key == "non_field_errors":
                kept[key] = item
            elif (is_advice or isinstance(item, dict)) and (inner := self._keep_reasons(item)):
                kept[key] = inner
        return kept

    def pick_saved(self, value: Json) -> JsonObject:
        return {name: picker.pick(value) for name, picker in self._saves.items()}

    def renamed(self, is_wanted: Callable[[str], bool]) -> tuple[str, ...]:
        """The keys of a result that hold what the reply has under a wanted key."""
        pairs = [pair for name, picker in self._fields.items() for pair in picker.renames(name)]
        return tuple(new for new, old in pairs if is_wanted(old))

    def _pick(self, value: Json) -> JsonObject:
        return {name: picker.pick(value) for name, picker in self._fields.items()}

    def _pick_refusal(self, value: Json, tested: Collection[str]) -> JsonObject:
        """Picks the error text only.

        The model may not see the rest of a reply that is a refusal.
        """
        picked = self._pick(value)
        reason = "; ".join(dict.fromkeys(_error_texts(value, tested)))
        return (
            {**picked, "errorText" if "error" in picked else "error": reason} if reason else picked
        )

    def _unwrap(self, status: int, content: Content, call_id: str) -> Json:
        traits = self._spec.traits
        if traits.allows_empty_reply and content.is_empty:
            return None
        needs_json = traits.needs_json_reply or "json" in content.media_type or self._fields
        if needs_json and not content.is_json:
            detail = f"HTTP {status}, but the reply isn't valid JSON"
            if content.value.endswith(_CUT_NOTE):
                detail += ": it ran past its Content-Length"
            raise CallFailure("invalid_json_response", detail, status=status)
        if traits.check_reply:
            traits.check_reply(status, content.value, call_id)
        return traits.result_in(content.value)


def _error_texts(value: Json, tested: Collection[str], *, inside: bool = False) -> Iterator[str]:
    """Text under keys such as `error` and `message`, at the top or where `failWhen` looked."""
    if isinstance(value, dict):
        for key, item in value.items():
            if _ERROR_KEY.fullmatch(key):
                yield from _error_texts(item, tested, inside=True)
            elif key in tested:
                yield from _error_texts(item, tested)
    elif isinstance(value, list):
        for item in value:
            yield from _error_texts(item, tested, inside=inside)
    elif inside and isinstance(value, str) and value.strip():
        yield value


@lru_cache(maxsize=256)
def _read_content_type(header: str) -> tuple[str, str]:
    message = Message()
    message["Content-Type"] = header
    charset = message.get_content_charset("utf-8")
    try:
        b"?".decode(charset, errors="replace")
    except (LookupError, ValueError):
        charset = "utf-8"
    return message.get_content_type(), charset
