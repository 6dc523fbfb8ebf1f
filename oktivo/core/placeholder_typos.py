"""Text that was meant as a placeholder, but isn't one and would be sent as it is written."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, as_text, json_text
from oktivo.core.placeholders import NAME, PLACEHOLDER
from oktivo.core.spec import TEMPLATE_FIELDS, ToolSpec
from oktivo.core.speech.filters import FILTER_NAMES

_NAME = r"[A-Za-z_][\w.-]{0,63}+"
_MISSPELT = re.compile(r'\{\{(?!\s*")[^{}]{0,200}+\}\}')
_FILTERED = re.compile(rf"\{{\{{ *{NAME} *\|[^{{}}]{{0,300}}+\}}\}}")
_UNCLOSED = re.compile(rf"\{{\{{ *{_NAME}\}}?")
_BRACED = re.compile(rf"\$?\{{{_NAME}\}}")
_ANGLED = re.compile(rf"<({_NAME})>")
_COLON = re.compile(rf"(?<=/):{_NAME}")
_CLOSING_TAG = re.compile(rf"<\\?/({_NAME})>")
_GRAPHQL = re.compile(
    r'"query"\s*:\s*"\s*\{|^\s*\{\s*\w+\s*[({]|\b(query|mutation)\b[\w ]{0,80}[({]'
)
_UNCLOSED_TAGS = frozenset({"br", "hr", "p", "li"})
_HOW = "Write {{name}}, with only letters, digits and underscores in the name"


def refuse_misspelt_placeholders(spec: ToolSpec) -> None:
    """Checks the URL and headers. A body may hold another system's template, so it only warns."""
    fields = spec.to_json()
    for field in TEMPLATE_FIELDS:
        refuse_unknown_filters(field, as_text(fields.get(field, "")))
    for field, text in _list_addressing(spec):
        if found := _MISSPELT.search(_without_placeholders(text)):
            raise Invalid.about(field, f"{found[0]} isn't a placeholder. {_HOW}")


def refuse_unknown_filters(field: str, text: str) -> None:
    if found := _FILTERED.search(_without_placeholders(text)):
        known = f"The filters are {', '.join(FILTER_NAMES)}"
        limits = "and their options can't hold \" \\ & ? # or ="
        raise Invalid.about(field, f"{found[0]} isn't a placeholder. {known}, {limits}")


def list_stray_warnings(spec: ToolSpec) -> list[str]:
    texts = [unquote(text) for _, text in _list_addressing(spec)]
    texts += [spec.body_template, json_text(spec.fixed_params)]
    strays = [stray for text in texts for stray in _find_strays(_without_placeholders(text))]
    strays += _COLON.findall(spec.full_url.partition("?")[0])
    warnings = [f"{stray} isn't a placeholder, so it is sent as it is. {_HOW}" for stray in strays]
    # Only a query row's value is a template.
    keys = [row.key for row in spec.query if row.enabled]
    warnings += [
        f"{found[0]} is never filled in: placeholders don't work in {where}"
        for where, texts in (
            ("a query row's name", keys),
            ("a parameter's allowed or default values", _list_values(spec.parameter_schema)),
        )
        for text in texts
        for found in _MISSPELT.finditer(text)
    ]
    return list(dict.fromkeys(warnings))[:20]


def _list_addressing(spec: ToolSpec) -> list[tuple[str, str]]:
    return [
        ("baseUrl", spec.base_url),
        ("path", spec.path),
        *(("query", row.value) for row in spec.query if row.enabled),
        *(("headers", row.value) for row in spec.headers if row.enabled),
    ]


def _without_placeholders(text: str) -> str:
    return PLACEHOLDER.sub("…", text)


def _find_strays(text: str) -> Iterator[str]:
    for pattern in (_MISSPELT, _UNCLOSED):
        yield from pattern.findall(text)
        text = pattern.sub("…", text)
    if not _GRAPHQL.search(text):
        yield from _BRACED.findall(text)
    tags = _UNCLOSED_TAGS.union(_CLOSING_TAG.findall(text))
    yield from (f"<{name}>" for name in _ANGLED.findall(text) if name not in tags)


def _list_values(schema: Json) -> Iterator[str]:
    if isinstance(schema, dict):
        for keyword, value in schema.items():
            # A property may be named like one of these keywords.
            if keyword in ("enum", "const", "default") and not isinstance(value, dict):
                yield json_text(value)
            else:
                yield from _list_values(value)
    elif isinstance(schema, list):
        for item in schema:
            yield from _list_values(item)
