"""Credentials typed straight into a header or a URL, where they would be stored unencrypted."""

import base64
import re
from functools import lru_cache
from urllib.parse import unquote, unquote_plus

from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.placeholders import PLACEHOLDER
from oktivo.core.spec import ToolSpec

_CREDENTIAL_ENDING = re.compile(
    r"(authorization|authentication|cookie|password|passwd|secret|token|credentials?|hapikey"
    r"|(api|app|access|auth|secret|private|subscription|functions|license|master|client)key)$"
    r"|^x?auth$"
)
_NOT_A_CREDENTIAL = re.compile(
    r"(page|next|prev|previous|continuation|pagination|sync|delta|cursor|idempotency)token$"
)
# Ordinary words too, so they count only with a value that looks like a key.
_MAYBE_A_CREDENTIAL = ("key", "sig", "signature", "code", "appid")
_LOOKS_LIKE_A_KEY = re.compile(r"(?=[A-Za-z_+/%.-]{0,200}[0-9])[A-Za-z0-9_+/%.-]{16}")
_JSON_PAIR = re.compile(r'"([\w-]{1,64})"\s*:\s*"([^"\\]*+)"')
_USER_INFO = re.compile(r"(?i)^(\s*https?://)([^/?#]*)@")


@lru_cache(maxsize=4096)
def names_a_credential(name: str) -> bool:
    word = re.sub(r"[^a-z]", "", name.lower())
    return bool(_CREDENTIAL_ENDING.search(word)) and not _NOT_A_CREDENTIAL.search(word)


def is_literal_credential(name: str, value: str) -> bool:
    looks_like_a_key = bool(_LOOKS_LIKE_A_KEY.search(PLACEHOLDER.sub(" ", value)))
    if not names_a_credential(name):
        return name.lower() in _MAYBE_A_CREDENTIAL and looks_like_a_key
    if PLACEHOLDER.search(value):
        return looks_like_a_key
    return value.strip().lower() not in ("", "true", "false")


def refuse_literal_credentials(spec: ToolSpec) -> None:
    written = spec.full_url.partition("?")[2]
    places = {
        "headers": [(row.key, row.value) for row in spec.headers],
        "query": [(row.key, row.value) for row in spec.query],
        "path" if spec.path else "baseUrl": [_split_pair(pair) for pair in written.split("&")],
    }
    for field, pairs in places.items():
        for name, value in pairs:
            if is_literal_credential(name, value):
                problem = f"{name} holds a credential. Put it in auth, where it is encrypted"
                raise Invalid.about(field, problem)


def credentials_in_body(spec: ToolSpec) -> list[tuple[str, str]]:
    """Names and values that look like one. A body has too many other uses to refuse them."""
    text = spec.body_template
    pairs = [*_JSON_PAIR.findall(text), *map(_split_pair, text.split("&"))]
    pairs += [(name, value) for name, value in spec.fixed_params.items() if isinstance(value, str)]
    return [
        (name, value)
        for name, value in pairs
        if len(name) <= 64 and "{{" not in value and is_literal_credential(name, value)
    ]


def move_credentials(fields: JsonObject) -> tuple[JsonObject, list[str]]:
    """A tool's fields with each literal credential moved to `auth`, and the names of those.

    The tool sends what it did before. The first credential becomes the auth itself where that
    is free, and the others become named secrets.
    """
    fields, moved = dict(fields), []
    auth = dict(fields.get("auth") or {"type": "none"})

    def take(name: str, value: str, as_auth: JsonObject) -> str | None:
        """What stays in the credential's place, if anything."""
        moved.append(name)
        if as_auth and auth.get("type", "none") == "none":
            auth.update(as_auth)
            return None
        secret = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:60]
        secret += f"_{moved.count(name)}" if moved.count(name) > 1 else ""
        auth["secrets"] = {**auth.get("secrets", {}), secret: value}
        return "{{secrets." + secret + "}}"

    if user_info := _USER_INFO.match(fields.get("baseUrl", "")):
        username, _, password = map(unquote, user_info[2].partition(":"))
        kept = {"secrets": auth["secrets"]} if "secrets" in auth else {}
        auth = {"type": "basic", "username": username, "password": password, **kept}
        fields["baseUrl"] = _USER_INFO.sub(r"\1", fields["baseUrl"])
        moved.append("the URL's user name and password")
    for field, as_auth in (("headers", _header_as_auth), ("query", _query_as_auth)):
        rows = []
        for row in fields.get(field, ()):
            name, value = row["key"], row.get("value", "")
            if _can_move(name, value):
                value = take(name, value, as_auth(name, value) if row.get("enabled", True) else {})
            if value is not None:
                rows.append({**row, "value": value})
        if field in fields:
            fields[field] = rows
    for field in ("baseUrl", "path"):
        start, has_query, query = fields.get(field, "").partition("?")
        pairs = []
        for pair in query.split("&") if has_query else ():
            name, value = _split_pair(pair)
            if not _can_move(name, value):
                pairs.append(pair)
            elif left := take(name, value, _query_as_auth(name, value)):
                pairs.append(f"{pair.partition('=')[0]}={left}")
        if has_query:
            fields[field] = f"{start}?{'&'.join(pairs)}" if pairs else start
    return ({**fields, "auth": auth} if moved else fields), moved


def _can_move(name: str, value: str) -> bool:
    return is_literal_credential(name, value) and not PLACEHOLDER.search(value)


def _split_pair(pair: str) -> tuple[str, str]:
    name, _, value = pair.partition("=")
    return unquote_plus(name), unquote_plus(value)


def _query_as_auth(name: str, value: str) -> JsonObject:
    return {"type": "api_key", "queryName": name, "token": value}


def _header_as_auth(name: str, value: str) -> JsonObject:
    scheme, _, token = value.strip().partition(" ")
    if name.lower() == "authorization" and scheme.lower() == "bearer" and token:
        return {"type": "bearer", "token": token.strip()}
    if name.lower() == "authorization" and scheme.lower() == "basic":
        try:
            username, colon, password = base64.b64decode(token).decode().partition(":")
        except ValueError:
            colon = ""
        if colon:
            return {"type": "basic", "username": username, "password": password}
    return {"type": "api_key", "headerName": name, "token": value}
