"""From an endpoint's reply to the result that the model gets."""

import html
import re
from collections.abc import Callable, Collection, Iterator

from oktivo.core.content import CUT_NOTE, Content, is_page, read_content
from oktivo.core.errors import as_field_error
from oktivo.core.expressions import Picker
from oktivo.core.http import Reply
from oktivo.core.interpreter import NO_BINDINGS, Bindings
from oktivo.core.jsonvalue import Json, JsonObject, as_text
from oktivo.core.raw_json import parsed
from oktivo.core.redaction import Redactor
from oktivo.core.results import CallFailure
from oktivo.core.rules import RuleSet
from oktivo.core.spec import ToolSpec
from oktivo.core.truncation import cut_result, cut_text

_EXPLANATION_BYTES = 4000
_DETAIL_BYTES = 300
# The keys under which APIs put their error messages.
_ERROR_KEY = re.compile(
    r"(user|validation)?_?(errors?|err|failure|fault)_?(messages?|msg|description|text|reason|code)?"
    r"|(status_?)?(messages?|msg)|reason|details?|code",
    re.IGNORECASE,
)
_TITLE = re.compile(r"<title[^<>]*>([^<]*)", re.IGNORECASE)
# Told in place of an error's body, which may be about a record that isn't the caller's.
WITHHELD = Content("", is_json=False)


def explain(content: Content) -> Json:
    """An endpoint's own reason, short enough for a model and without a page's markup."""
    if fault := content.fault:
        detail = f" {as_text(fault.detail)}" if fault.detail else ""
        return cut_text(fault.reason + detail, _EXPLANATION_BYTES)
    if content.is_json and not content.xml:
        return cut_result(content.value, _EXPLANATION_BYTES)
    text: str = (content.xml or content.value).strip()
    if is_page(text, content.media_type):
        title = _TITLE.search(text)
        text = re.sub("[<>]", "", html.unescape(title[1])).strip() if title else ""
    return cut_text(text, _EXPLANATION_BYTES)


def status_failure(
    status: int, content: Content, quotable: Content, attempt: int, attempts: int
) -> CallFailure:
    """Pass `quotable` with sensitive values already masked: truncating could leave half of one."""
    explanation = explain(content)
    quoted = explanation if quotable is content else explain(quotable)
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
            self._fields = {name: Picker(path, spec) for name, path in spec.response_fields.items()}
        with as_field_error("saveFields"):
            self._saves = {name: Picker(path, spec) for name, path in spec.save_fields.items()}
        with as_field_error("failWhen"):
            self._fail_when = Picker(spec.fail_when, spec) if spec.fail_when else None
        self.rules = RuleSet("replyRequires", spec.reply_requires, spec)
        pickers = [*self._fields.values(), *self._saves.values(), *filter(None, [self._fail_when])]
        self.placeholders = (
            *(p for each in pickers for p in each.placeholders),
            *self.rules.placeholders,
        )
        self.needs_bindings = bool(self.rules) or any(each.needs_bindings for each in pickers)
        self._picks_body = any(
            each.reads_body or not each.needs_bindings for each in self._fields.values()
        )
        self._picks_headers = any("header" in each.functions for each in pickers)

    def shape(
        self,
        status: int,
        content: Content,
        redactor: Redactor,
        call_id: str,
        bindings: Bindings = NO_BINDINGS,
        scrubbed: Content | None = None,
    ) -> tuple[Json, JsonObject]:
        """Returns the model's result, and the values to save, unmasked. Raises `CallFailure`.

        `scrubbed` is the content as the redactor leaves it, if that is known. The result of raw
        content may be `RawJson`.
        """
        value = self._unwrap(status, content, call_id)
        scrubbed = scrubbed or content.scrubbed(redactor)
        if fault := content.fault:
            told = scrubbed
            reason = explain(Content(redactor.text(fault.reason), False) if self._fields else told)
            detail = "The reply is a SOAP fault"
            raise CallFailure(
                "declared_failure", detail, status=status, explanation="" if self.rules else reason
            )
        if unmet := self.rules.judge(bindings, value):
            raise unmet
        shown = scrubbed.body if value is content.body else redactor.json(value)
        if not self._fields:
            shown = scrubbed.xml or scrubbed.whole or shown
        shown = self._check_and_pick(status, content, value, shown, redactor, bindings)
        if content.is_empty and not self._fields:
            shown = {"status": status, "message": "The request succeeded, with no content."}
        if content.location and not (self._fields and self._picks_headers):
            shown = {"location": redactor.text(content.location)} | shown
        size = len(scrubbed.written) if shown is scrubbed.body else 0
        return cut_result(shown, size=size), self.pick_saved(value, bindings)

    def shape_mock(
        self, response: Json, redactor: Redactor, bindings: Bindings
    ) -> tuple[Json, JsonObject]:
        """The result and saved values that the live tool would give for this reply."""
        content = Content(response, True)
        if isinstance(response, str):
            content = read_content(Reply(200, response.encode()))
        data = content.value
        if unmet := self.rules.judge(bindings, data):
            raise unmet
        result = data if self._fields else response
        if response is not None:
            result = self._check_and_pick(200, content, data, result, redactor, bindings)
        return result, self.pick_saved(data, bindings)

    def narrow(self, refusal: Content) -> Content:
        """With `responseFields`, the rest of an error's JSON is no more the model's to see."""
        if self.rules:
            return WITHHELD
        if not (self._fields and refusal.is_json):
            return refusal
        value = self._keep_reasons(refusal.value)
        if isinstance(value, dict):
            picked = {name: picker.pick(refusal.value) for name, picker in self._fields.items()}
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

    def pick_saved(self, value: Json, bindings: Bindings) -> JsonObject:
        return {name: picker.pick(value, bindings) for name, picker in self._saves.items()}

    def renamed(self, is_wanted: Callable[[str], bool]) -> tuple[str, ...]:
        """The keys of a result that hold what the reply has under a wanted key."""
        pairs = [pair for name, picker in self._fields.items() for pair in picker.renames(name)]
        return tuple(new for new, old in pairs if is_wanted(old))

    def _check_and_pick(
        self,
        status: int,
        content: Content,
        value: Json,
        shown: Json,
        redactor: Redactor,
        bindings: Bindings,
    ) -> Json:
        """Applies `failWhen` to `value`, and `responseFields` to `shown`, its scrubbed form."""
        if self._fail_when and self._fail_when.pick(
            _input_of(self._fail_when, content, value), bindings
        ):
            if self._fields:
                picked = self._pick(shown, redactor, bindings)
                shown = _add_reason(picked, parsed(shown), self._fail_when.fields)
            told = Content(shown, not isinstance(shown, str), content.media_type)
            explanation = explain(WITHHELD if self.rules else told)
            detail = f"The reply matched failWhen: {self._spec.fail_when}"
            raise CallFailure("declared_failure", detail, status=status, explanation=explanation)
        if self._fields:
            shown = self._pick(shown, redactor, bindings)
            if missing := [name for name in self._spec.required_fields if shown[name] is None]:
                detail = f"The reply has no {', '.join(missing)}"
                raise CallFailure("response_field_missing", detail, status=status)
        return shown

    def _pick(self, value: Json, redactor: Redactor, bindings: Bindings) -> JsonObject:
        picked = {name: picker.pick(value, bindings) for name, picker in self._fields.items()}
        # The body has been scrubbed, but a header or a placeholder may hold a secret too.
        return redactor.json(picked) if self.needs_bindings else picked

    def _unwrap(self, status: int, content: Content, call_id: str) -> Json:
        traits = self._spec.traits
        if traits.allows_empty_reply and content.is_empty:
            return None
        if self._picks_headers and content.is_empty and not traits.needs_json_reply:
            return ""
        needs_json = traits.needs_json_reply or "json" in content.media_type or self._picks_body
        if (needs_json and not content.is_json) or (traits.needs_json_reply and content.xml):
            detail = f"HTTP {status}, but the reply isn't valid JSON"
            if not traits.needs_json_reply and "json" not in content.media_type:
                detail += " or XML"
            if not content.xml and content.value.endswith(CUT_NOTE):
                detail += ": it ran past its Content-Length"
            raise CallFailure("invalid_json_response", detail, status=status)
        if traits.check_reply:
            traits.check_reply(status, content.value, call_id)
        return traits.result_in(content.value) if traits.result_key else content.body


def _input_of(rule: Picker, content: Content, value: Json) -> Json:
    """A rule that names no field, such as `contains(@, 'ERROR')`, reads XML as text."""
    return content.xml if content.xml and not rule.fields else value


def _add_reason(picked: JsonObject, refusal: Json, tested: Collection[str]) -> JsonObject:
    """Adds the error text only. The model may not see the rest of a reply that is a refusal."""
    reason = "; ".join(dict.fromkeys(_error_texts(refusal, tested)))
    return {**picked, "errorText" if "error" in picked else "error": reason} if reason else picked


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
