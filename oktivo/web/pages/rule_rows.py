"""Rules as rows of sentences, for a tool's wizard and an agent's editor.

A row's `sentence` is the expression that it stands for. If it is empty, `text` is an expert's own.
"""

import re
from collections.abc import Callable, Collection, Iterable
from functools import cached_property

from oktivo.core.jsonvalue import JsonObject
from oktivo.web.pages.rows import Row, Rows

_FOUND = re.compile(r"\{\{saved\.(?P<saved>[\w-]+)\}\}")
_OFFERED = re.compile(rf"contains\({_FOUND.pattern}, \{{\{{(?P<parameter>\w+)\}}\}}\)")
_ABOUT_REPLY = {
    "== {{caller_number}}": "must be the caller's phone number",
    "== {{user.id}}": "must be the caller's user ID",
}
_REPLY_FIELD = re.compile(r"[\w.]+")
_NOT_ALLOWED = "This isn't allowed here. Tell the caller that you can't do it."
_NOT_THEIRS = "This caller has no such record."


class Sentences:
    """What may be required before a call. `find_savers` runs only if it is needed."""

    def __init__(
        self,
        find_savers: Callable[[], dict[str, list[str]]],
        parameters: Collection[str],
        rules: Iterable[JsonObject],
    ) -> None:
        self._find_savers, self._parameters, self._rules = find_savers, parameters, rules

    @cached_property
    def savers(self) -> dict[str, list[str]]:
        return self._find_savers()

    @cached_property
    def choices(self) -> dict[str, str]:
        found = ["{{saved." + name + "}}" for name in self.savers]
        offered = [
            f"contains({each}, {{{{{name}}}}})" for name in self._parameters for each in found
        ]
        in_use = [rule["rule"] for rule in self._rules]
        worded = {each: self._word(each) for each in (*found, *offered, *in_use)}
        return {each: words[0] for each, words in worded.items() if words}

    def make_widget(self, *more_columns: str) -> Rows:
        return _make_widget(*more_columns, sentences=self)

    def show(self, rule: JsonObject) -> Row:
        expression = rule["rule"]
        is_sentence = _FOUND.fullmatch(expression) or _OFFERED.fullmatch(expression)
        sentence, text = (expression, "") if is_sentence else ("", expression)
        return {"sentence": sentence, "text": text, "otherwise": rule["otherwise"]}

    def read(self, row: Row) -> JsonObject:
        expression = row["sentence"] or row["text"].strip()
        if not (otherwise := row["otherwise"].strip()):
            words = self._word(expression)
            otherwise = words[1] if words else _NOT_ALLOWED
        return {"rule": expression, "otherwise": otherwise}

    def tools_awaited(self, row: Row) -> list[str]:
        """The tools that must run before this row's sentence can hold."""
        found = _FOUND.fullmatch(row["sentence"])
        return self.savers.get(found["saved"], []) if found else []

    def _word(self, expression: str) -> tuple[str, str] | None:
        """The expression's sentence, and what the model is told by default."""
        if not (found := _FOUND.fullmatch(expression) or _OFFERED.fullmatch(expression)):
            return None
        saved, parameter = found["saved"], found.groupdict().get("parameter")
        tools = " or ".join(self.savers.get(saved, ())[:3]) or "another tool"
        if parameter:
            sentence = f"{parameter} must be one that {tools} offered ({saved})"
            return sentence, f"Choose only a {parameter} that {tools} gave."
        return f"Only after {tools} has found {saved}", f"Call {tools} first."


def is_filled(row: Row) -> bool:
    return any(text.strip() for text in row.values())


def make_reply_widget() -> Rows:
    return _make_widget(sentences={"choices": _ABOUT_REPLY}, is_about_reply=True)


def show_reply_rule(rule: JsonObject) -> Row:
    field, _, sentence = rule["rule"].partition(" ")
    if sentence not in _ABOUT_REPLY or not _REPLY_FIELD.fullmatch(field):
        field, sentence = rule["rule"], ""
    return {"sentence": sentence, "text": field, "otherwise": rule["otherwise"]}


def read_reply_rule(row: Row) -> JsonObject:
    text = row["text"].strip()
    expression = text and f"{text} {row['sentence']}".strip()
    return {"rule": expression, "otherwise": row["otherwise"].strip() or _NOT_THEIRS}


def _make_widget(*more_columns: str, **context: object) -> Rows:
    columns = ("sentence", "text", "otherwise", *more_columns)
    return Rows("forms/rules.html", *columns, has_exceptions=bool(more_columns), **context)
