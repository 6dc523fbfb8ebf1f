"""A tool's URL. No value can change its origin or its route."""

import re

from oktivo.core.errors import as_field_error
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.origins import split_url
from oktivo.core.pairs import (
    encode_all,
    encode_pairs,
    escape,
    keep_as_written,
    parse_written_pairs,
)
from oktivo.core.placeholders import PLACEHOLDER, Template, TemplateParser, Values
from oktivo.core.results import CallFailure, invalid_arguments
from oktivo.core.spec import ToolSpec


class UrlTemplate:
    def __init__(self, spec: ToolSpec, parser: TemplateParser) -> None:
        with as_field_error("baseUrl"):
            self.origin, rest = split_url(spec.base_url)
            if "?" in rest and spec.path:
                raise ValueError("Move the query from baseUrl to the end of path")
        with as_field_error("path" if spec.path else "baseUrl"):
            target = split_url(spec.full_url)[1]
            if "#" in target:
                raise ValueError("A fragment (#…) is never sent: remove it, or write # as %23")
            if spec.path.lower().startswith(("http://", "https://")):
                raise ValueError("Put the scheme and host in baseUrl, and only the rest here")
            path, has_query, query = target.partition("?")
            self._segments = [parser.parse(part, keep_as_written) for part in _split_path(path)]
            self._written = parse_written_pairs(query, parser) if has_query else ()
        with as_field_error("query"):
            self._rows = [(row, parser.parse(row.value)) for row in spec.query if row.enabled]
        self._keys = {pair.key for pair in self._written}
        self._keys |= {row.key for row, _ in self._rows if row.style != "keys"}
        named = [(pair.key, pair.template) for pair in self._written]
        self.query_templates = named + [(row.key, template) for row, template in self._rows]
        is_constant = not any(segment.placeholders for segment in self._segments)
        self._constant_path = self._path({}) if is_constant else ""

    def fill(self, values: Values, leftovers: JsonObject) -> str:
        pairs = [text for pair in self._written for text in pair.fill(values)]
        for row, template in self._rows:
            value = template.value(values)
            if row.style == "keys" and isinstance(value, dict):
                pairs += self._encode_free_keys(value)
            else:
                pairs += encode_pairs(row.key, value, row.style)
        if leftovers:
            pairs += self._encode_free_keys(leftovers)
        url = self.origin + (self._constant_path or self._path(values))
        return f"{url}?{'&'.join(pairs)}" if pairs else url

    def _encode_free_keys(self, fields: JsonObject) -> list[str]:
        # The model must not add a second value to a key that the admin has set.
        return encode_all(item for item in fields.items() if item[0] not in self._keys)

    def _path(self, values: Values) -> str:
        return "/".join(_fill_segment(segment, values) for segment in self._segments) or "/"


def _split_path(path: str) -> list[str]:
    """Splits at each slash but those of a filter, as in `{{day|format:%d/%m}}`."""
    blanked = PLACEHOLDER.sub(lambda found: "_" * len(found[0]), path)
    return [path[part.start() : part.end()] for part in re.finditer("(?:^|(?<=/))[^/]*", blanked)]


def _fill_segment(segment: Template, values: Values) -> str:
    text = segment.fill(values, escape, keeps_commas=True) or ""
    for placeholder in segment.placeholders:
        alone = placeholder.text(values)
        # Some servers decode %2F before they resolve dot segments.
        if not alone or text in (".", "..") or ".." in alone.replace("\\", "/").split("/"):
            problem = 'is part of the URL\'s path, and can\'t be empty, "." or ".."'
            if placeholder.source == "argument":
                raise invalid_arguments({placeholder.name: problem})
            raise CallFailure("missing_value", f"{placeholder} {problem}")
    return text
