"""Finds a named secret's value in a tool's request, and puts its placeholder there."""

import re
from collections.abc import Callable, Mapping
from urllib.parse import quote, quote_plus

from oktivo.core.jsonvalue import Json, JsonObject, json_text
from oktivo.core.placeholders import PLACEHOLDER
from oktivo.core.redaction import SHORTEST_SECRET

_ORIGIN = re.compile(r"[^/]*//[^/?]*|")
# Characters that are written the same in a URL and in any kind of body.
_NEEDS_NO_ESCAPE = re.compile(r"[A-Za-z0-9_.~-]+")


def with_placeholders(fields: JsonObject, secrets: Mapping[str, str]) -> JsonObject:
    """The fields send the same request as before, given these secrets."""
    # The longest goes first, since one secret may hold another.
    for name, value in sorted(secrets.items(), key=lambda each: -len(each[1])):
        fields = _replace(fields, value, "{{secrets." + name + "}}")
    return fields


def _replace(fields: JsonObject, value: str, placeholder: str) -> JsonObject:
    def swap(spellings: set[str], before: str, after: str) -> Callable[[str], str]:
        """A short value counts only where it stands alone, between `before` and `after`."""
        if len(value) >= SHORTEST_SECRET:
            before, after = "(?<![A-Za-z0-9])", "(?![A-Za-z0-9])"
        found = f"{before}(?:{'|'.join(map(re.escape, sorted(spellings)))}){after}"
        pattern = re.compile(f"(?P<kept>{PLACEHOLDER.pattern})|{found}")
        return lambda text: pattern.sub(lambda match: match["kept"] or placeholder, text)

    in_text = swap({value}, r"\A", r"\Z")
    in_url = swap({quote(value, safe=""), quote(value, safe="=:@")}, "(?<=[/=])", r"(?=[/?&]|\Z)")

    def in_tree(part: Json) -> Json:
        if isinstance(part, dict):
            return {key: in_tree(item) for key, item in part.items()}
        if isinstance(part, list):
            return [in_tree(item) for item in part]
        return in_text(part) if isinstance(part, str) else part

    def in_body(body: str) -> str:
        if fields["bodyType"] == "raw":
            is_plain = _NEEDS_NO_ESCAPE.fullmatch(value)
            return swap({value}, '(?<=[">=])', r'(?=["<&]|\Z)')(body) if is_plain else body
        if not body.lstrip("\ufeff \t\r\n").startswith(("{", "[")):
            return swap({quote_plus(value), quote(value, safe="")}, "(?<==)", r"(?=[&\r\n]|\Z)")(
                body
            )
        # Only within strings, since a number would be sent as text.
        in_string = swap({json_text(value)[1:-1]}, '(?<=")', '(?=")')
        return re.sub(
            r'"(?:[^"\\]|\\.)*+"(\s*:)?', lambda s: s[0] if s[1] else in_string(s[0]), body
        )

    url = fields["baseUrl"]
    rest = _ORIGIN.sub("", url, count=1)
    return fields | {
        "baseUrl": url.removesuffix(rest) + in_url(rest),
        "path": in_url(fields["path"]),
        "headers": [row | {"value": in_text(row["value"])} for row in fields["headers"]],
        "query": [row | {"value": in_text(row["value"])} for row in fields["query"]],
        "bodyTemplate": in_body(fields["bodyTemplate"]),
        "fixedParams": in_tree(fields["fixedParams"]),
    }
