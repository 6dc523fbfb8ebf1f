"""Credentials typed straight into a request, where they would be stored unencrypted."""

import base64
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import count
from urllib.parse import unquote, unquote_plus

from oktivo.core.api_model import without
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject, json_text, parse_json
from oktivo.core.kinds import KINDS
from oktivo.core.placeholders import PLACEHOLDER
from oktivo.core.spec import ToolSpec

# These patterns match a name's words run together, so `X-Api-Key` and `apiKey` read the same.
_CREDENTIAL_ENDING = re.compile(
    r"(authorization|authentication|cookie|password|passwd|passphrase|secret|token|credentials?"
    r"|hapikey|(api|app|application|access|auth|secret|private|subscription|functions|license"
    r"|master|client|consumer|admin|signing|encryption|security|developer)key)$|^x?auth$"
)
# These are ordinary words too, so they count only with a value that looks like a key.
_SUGGESTIVE_ENDING = re.compile(
    r"(keys?|auth|sig|signature|hmac|jwt|bearer|pwd?|pass|passcode|session|secrethash"
    r"|(access|auth|api|secret|security)code)$|^(code|appid|xaccess|xapi)$"
    r"|(key|token|secret|password)(live|prod|production|test|dev|staging|sandbox|primary|secondary)$"
)
# Keys and tokens that identify or order data, and grant no access.
_NOT_A_CREDENTIAL = re.compile(
    r"(page|next|prev|previous|continuation|pagination|sync|delta|cursor|idempotency)(token|key)$"
    r"|(sort|order|group|partition|row|range|primary|foreign|cache|routing|shard|dedupe?"
    r"|deduplication|object|file|field|filter|start|end)key$"
)
_TRAILING_FILLER = re.compile(r"(?:[^a-z]|(?<![a-z])(?:v(?=[0-9])|value|header))+$")
# Formats that their issuers made recognisable, which are secret under any name.
_ISSUED_KEY = re.compile(
    r"(?<![A-Za-z0-9])(?:[sr]k[_-](?:live|test|proj|ant)[_-]|whsec_|gh[pousr]_|github_pat_|glpat-"
    r"|xox[abeprs]-|shp(?:at|ss|ca)_|AIza|eyJ[\w-]{8,500}\.eyJ|^Bearer )[\w.~+/=-]{8}"
    r"|\bSG\.[\w-]{16,32}\.[\w-]{8}"
    r"|^Basic (?=[a-z+/]{0,40}[A-Z0-9].*[A-Z0-9])[A-Za-z0-9+/]{16,}={0,2}$"
)
_LONG_WITH_A_DIGIT = re.compile(r"(?=[A-Za-z_+/%.-]{0,200}[0-9])[A-Za-z0-9_+/%.-]{16}")
# One part of a value that a person made up: `createdAt`, `PROJ`, `line2` or `1234`.
_READABLE_PART = re.compile(r"(?:[A-Z]{1,14}|[A-Z]?[a-z]{1,14}(?:[A-Z][a-z]{2,14})*)?[0-9]{0,6}")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9:.+Z-]+)?")
_JSON_PAIR = re.compile(r'"([\w-]{1,64})"\s*:\s*"([^"\\]*+)"')
_JSON_FIELD = re.compile(
    r'"(?P<name>[\w-]{1,64})"\s*:\s*"(?P<value>(?:[^"\\\x00-\x1f]|\\["\\/]|\\u00[2-7][0-9A-Fa-f])*+)"'
)
_FORM_FIELD = re.compile(r"(?m)(?:^|&)(?P<name>[\w.%\[\]-]{1,64})=(?P<value>[^&\r\n]*+)")
# A raw body's values are escaped by its Content-Type, so only those that need no escape are moved.
_RAW_FIELDS = (
    re.compile(r'"(?P<name>[\w-]{1,64})"\s*:\s*"(?P<value>[^"\\\x00-\x1f]*+)"'),
    re.compile(r"<(?P<name>[\w:.-]{1,64}+)(?: [^<>]{0,200}+)?>(?P<value>[^<>&'\"]*+)</"),
    re.compile(r"(?:^|&)(?P<name>[\w.-]{1,64})=(?P<value>[\w.~-]++)(?=&|\s*$)", re.ASCII),
)
# What comes before the key in an address that is its own credential, as a chat's webhook is.
_HOOK_ADDRESS = re.compile(r"(?i)[/.](?:hooks?|webhook)[/.]|/webhooks/[0-9]+/$|/bot[0-9]+:$")
_PATH_PART = re.compile(r"(?<![^/:])[A-Za-z0-9_.~-]{8,}+(?=/|$)")
_LONG_URL_PART = re.compile(r"[A-Za-z0-9_.~%=+/:-]{20,}")
_USER_INFO = re.compile(r"(?i)^(\s*https?://)([^/?#]*)@")

# Stores a value that is sent under a name, and returns the new named secret's name.
KeepSecret = Callable[[str, str], str]


@lru_cache(maxsize=4096)
def names_a_credential(name: str) -> bool:
    """Whether the name alone marks its value as a credential."""
    return bool(_CREDENTIAL_ENDING.search(_telling_words(name)))


@lru_cache(maxsize=4096)
def may_name_a_credential(name: str) -> bool:
    return names_a_credential(name) or bool(_SUGGESTIVE_ENDING.search(_telling_words(name)))


def looks_like_a_key(text: str) -> bool:
    return is_issued_key(text) or _looks_random(text)


def is_issued_key(value: str) -> bool:
    return bool(_ISSUED_KEY.search(value))


def is_literal_credential(name: str, value: str) -> bool:
    if names_a_credential(name) and not PLACEHOLDER.search(value):
        return value.strip().lower() not in ("", "true", "false")
    return any(_is_key(name, text) for text in PLACEHOLDER.split(value)[::2])


def looks_secret(name: str, value: Json) -> bool:
    return isinstance(value, str) and is_literal_credential(name, value)


def _is_key(name: str, text: str) -> bool:
    return is_issued_key(text) or (may_name_a_credential(name) and _looks_random(text.strip()))


def _telling_words(name: str) -> str:
    words = re.sub(r"[^a-z]", "", _TRAILING_FILLER.sub("", name[-100:].lower()))
    return "" if _NOT_A_CREDENTIAL.search(words) else words


def _looks_random(text: str) -> bool:
    if _LONG_WITH_A_DIGIT.search(text):
        return True
    if len(text) < 8 or " " in text or not text.isascii() or _DATE.fullmatch(text):
        return False
    return not all(_READABLE_PART.fullmatch(part) for part in re.split(r"[^A-Za-z0-9]+", text))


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
    """The body's names and values that look like credentials. They are too uncertain to refuse."""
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
    is free, and the others become named secrets, as does the value of a row marked `secret`.
    """
    fields, moved = dict(fields), []
    auth = dict(fields.get("auth") or {"type": "none"})
    taken = _secrets_in_use(fields)

    def keep_as_auth(name: str, as_auth: JsonObject) -> bool:
        is_free: bool = auth.get("type", "none") == "none"
        if is_free:
            moved.append(name)
            auth.update(as_auth)
        return is_free

    def keep_named(name: str, value: str) -> str:
        moved.append(name)
        secret = next(each for each in secret_names_for(name) if each not in taken)
        taken.add(secret)
        auth["secrets"] = {**auth.get("secrets", {}), secret: value}
        return secret

    if user_info := _USER_INFO.match(fields.get("baseUrl", "")):
        username, _, password = map(unquote, user_info[2].partition(":"))
        kept = {"secrets": auth["secrets"]} if "secrets" in auth else {}
        auth = {"type": "basic", "username": username, "password": password, **kept}
        fields["baseUrl"] = _USER_INFO.sub(r"\1", fields["baseUrl"])
        moved.append("the URL's user name and password")
    fields = replace_credentials(fields, keep_named, keep_as_auth)
    return ({**fields, "auth": auth} if moved else fields), list(dict.fromkeys(moved))


def replace_credentials(
    fields: JsonObject,
    keep_named: KeepSecret,
    keep_as_auth: Callable[[str, JsonObject], bool] = lambda *_: False,
) -> JsonObject:
    """The fields with a placeholder for each credential in their request.

    One that `keep_as_auth` accepts leaves nothing behind, since the auth will send it.
    """
    fields = _replace_embedded(fields, keep_named)
    for field, as_auth in (("headers", _header_as_auth), ("query", _query_as_auth)):
        rows = []
        for row in fields.get(field, ()):
            name, value, is_marked = row["key"], row.get("value", ""), row.get("secret", False)
            can_be_auth = row.get("enabled", True) and not is_marked and _is_whole_key(name, value)
            if not (can_be_auth and keep_as_auth(name, as_auth(name, value))):
                left = _hide(name, value, keep_named, is_marked=is_marked)
                rows.append({**without(row, frozenset({"secret"})), "value": left})
        if field in fields:
            fields[field] = rows
    for field in ("baseUrl", "path"):
        start, has_query, query = fields.get(field, "").partition("?")
        pairs = []
        for pair in query.split("&") if has_query else ():
            name, value = _split_pair(pair)
            if not is_literal_credential(name, value):
                pairs.append(pair)
            elif not (
                _is_whole_key(name, value) and keep_as_auth(name, _query_as_auth(name, value))
            ):
                written_name, _, written = pair.partition("=")
                left = _hide(name, written, keep_named, decode=unquote_plus)
                pairs.append(f"{written_name}={left}")
        if has_query:
            fields[field] = f"{start}?{'&'.join(pairs)}" if pairs else start
    return fields


def extract_embedded(fields: JsonObject) -> tuple[JsonObject, dict[str, str]]:
    """The fields without the keys in their path, body and fixed parameters, and those by name."""
    taken, secrets = _secrets_in_use(fields), {}

    def keep(name: str, value: str) -> str:
        secret = next(n for n in secret_names_for(name) if n not in taken and n not in secrets)
        secrets[secret] = value
        return secret

    return _replace_embedded(fields, keep), secrets


def _secrets_in_use(fields: JsonObject) -> set[str]:
    """A secret that another value already stands for must not be overwritten."""
    return {name.removeprefix("secrets.") for name in PLACEHOLDER.findall(json_text(fields))}


def _replace_embedded(fields: JsonObject, keep: KeepSecret) -> JsonObject:
    fields = dict(fields)
    # A local tool has no secrets.
    traits = KINDS.get(str(fields.get("kind")))
    if traits is None or not traits.has_endpoint:
        return fields
    if traits.is_from_server and (url := fields.get("baseUrl")):
        fields["baseUrl"] = _hide_in_server_url(url, keep)
    before = ""
    for field in ("baseUrl", "path"):
        if written := fields.get(field):
            fields[field] = _hide_in_path(before, written, keep)
            before = written.rstrip("/") + "/"
    if body := fields.get("bodyTemplate"):
        fields["bodyTemplate"] = _hide_in_body(body, fields.get("bodyType", "json"), keep)
    if fixed := fields.get("fixedParams"):
        fields["fixedParams"] = _hide_in_tree("", fixed, keep)
    return fields


def keys_in_fixed_params(spec: ToolSpec) -> list[str]:
    """The names of the fixed parameters that hold a credential."""
    fixed = spec.fixed_params
    return [n for n in fixed if _hide_in_tree(n, fixed[n], lambda *_: "found") != fixed[n]]


def _hide_in_server_url(url: str, keep: KeepSecret) -> str:
    """Hosted MCP services put the key anywhere in the URL, so whatever looks generated is one."""

    def hide(name: str, written: str, decode: Callable[[str], str]) -> str:
        words = re.split(r"[^A-Za-z0-9]+", text := decode(written))
        if _LONG_URL_PART.fullmatch(written) and not all(map(_READABLE_PART.fullmatch, words)):
            return "{{secrets." + keep(name, text) + "}}"
        return written

    start, mark, query = url.partition("?")
    parts = start.split("/")
    parts[3:] = [hide("url key", part, unquote) for part in parts[3:]]
    pairs = [
        name + equals + hide(name, value, unquote_plus)
        for name, equals, value in (pair.partition("=") for pair in query.split("&"))
    ]
    return "/".join(parts) + mark + "&".join(pairs)


def _hide_in_path(before: str, written: str, keep: KeepSecret) -> str:
    """`before` is the part of the URL that another field holds."""
    path, mark, query = written.partition("?")

    def hide(part: re.Match[str]) -> str:
        start = (before + path[: part.start()].lstrip("/"))[-300:]
        previous = start[:-1].rpartition("/")[2]
        if not previous or start.endswith(":/") or start.count("/") < 3:
            return part[0]
        is_placed = _HOOK_ADDRESS.search(start) or names_a_credential(previous) or previous == "key"
        # Shorter parts are the ids of a team or a channel.
        is_long = len(part[0]) >= 20 and _looks_random(part[0])
        if not (is_issued_key(part[0]) or (is_placed and is_long)):
            return part[0]
        # Named for its place, so that another hook's key doesn't replace a published version's.
        return "{{secrets." + keep(f"{previous} key", part[0]) + "}}"

    return _PATH_PART.sub(hide, path) + mark + query


def _hide_in_body(body: str, body_type: str, keep: KeepSecret) -> str:
    def hide(decode: Callable[[str], str], field: re.Match[str]) -> str:
        name, written = unquote_plus(field["name"]), field["value"]
        if "{{" in written or not is_literal_credential(name, decode(written)):
            return field[0]
        start, end = (place - field.start() for place in field.span("value"))
        return field[0][:start] + _hide(name, written, keep, decode=decode) + field[0][end:]

    if body_type == "raw":
        for pattern in _RAW_FIELDS:
            body = pattern.sub(partial(hide, str), body)
        return body
    if body.lstrip("\ufeff \t\r\n").startswith(("{", "[")):
        return _JSON_FIELD.sub(partial(hide, lambda text: parse_json(f'"{text}"')), body)
    return _FORM_FIELD.sub(partial(hide, unquote_plus), body)


def _hide_in_tree(name: str, value: Json, keep: KeepSecret) -> Json:
    if isinstance(value, dict):
        return {key: _hide_in_tree(key, item, keep) for key, item in value.items()}
    if isinstance(value, list):
        return [_hide_in_tree(name, item, keep) for item in value]
    return _hide(name, value, keep) if isinstance(value, str) else value


def secret_names_for(name: str) -> Iterator[str]:
    """Names for the secret that a header or query value sends, the plainest first."""
    stem = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:56] or "secret"
    return (stem if number == 1 else f"{stem}_{number}" for number in count(1))


def _hide(
    name: str,
    value: str,
    keep: KeepSecret,
    *,
    is_marked: bool = False,
    decode: Callable[[str], str] = str,
) -> str:
    """Replaces a value's secret text with a named secret, and keeps its placeholders."""
    parts = PLACEHOLDER.split(value)
    is_secret = is_marked or _is_whole_key(name, decode(value))
    pieces = []
    for index, part in enumerate(parts):
        text = part.strip()
        if index % 2:
            part = "{{" + part + "}}"
        elif text and (is_secret or _is_key(name, decode(text))):
            part = part.replace(text, "{{secrets." + keep(name, decode(text)) + "}}")
        pieces.append(part)
    return value if pieces[::2] == parts[::2] else "".join(pieces)


def _is_whole_key(name: str, value: str) -> bool:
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
