"""The JSON that a login posts, with `{{secrets.name}}` wherever a secret goes."""

import json
import re
from collections.abc import Callable, Mapping

from oktivo.core.jsonvalue import Json, JsonObject, as_text
from oktivo.core.placeholders import PLACEHOLDER

_SECRET_KEY = re.compile(r"(?i)(pass(word|wd|code|phrase)?|pwd|secret|token|key|\bpin)$")
_DEEPEST = 10


def parse_login_body(written: object) -> object:
    """Takes the body as an object or as JSON text. Raises `ValueError` with the reason."""
    if not isinstance(written, str):
        return written
    try:
        return json.loads(written.strip().removeprefix("\ufeff") or "{}")
    except (ValueError, RecursionError):
        raise ValueError('Enter JSON, such as {"password": "{{secrets.password}}"}') from None


def fill_login_body(body: JsonObject, secrets: Mapping[str, str]) -> Json:
    """Raises `ValueError` for a placeholder that has no value."""

    def look_up(found: re.Match[str]) -> str:
        source, _, name = found[1].partition(".")
        if source != "secrets":
            raise ValueError(f"A login can use only named secrets, and {found[0]} isn't one")
        if name not in secrets:
            raise ValueError(f"Add the named secret {name}, which the login uses")
        return secrets[name]

    return _map_values(body, lambda _, v: PLACEHOLDER.sub(look_up, v) if isinstance(v, str) else v)


def lift_secrets(body: JsonObject) -> tuple[Json, dict[str, str]]:
    """Moves each typed-in password to a named secret, since the body is shown to readers."""
    named: dict[str, str] = {}

    def lift(key: str, value: Json) -> Json:
        is_typed = isinstance(value, str) and value and not PLACEHOLDER.search(value)
        if not (is_typed and _SECRET_KEY.search(key)):
            return value
        name = "login_" + re.sub(r"[^A-Za-z0-9]", "_", key)[:40]
        while name in lifted:
            name += "_"
        lifted.add(name)
        named[name] = as_text(value)
        return "{{secrets." + name + "}}"

    lifted = {found.partition(".")[2] for found in PLACEHOLDER.findall(json.dumps(body))}
    return _map_values(body, lift), named


def _map_values(
    part: Json, change: Callable[[str, Json], Json], key: str = "", depth: int = 0
) -> Json:
    if depth > _DEEPEST:
        raise ValueError(f"Nest it no more than {_DEEPEST} deep")
    if isinstance(part, dict):
        return {name: _map_values(item, change, name, depth + 1) for name, item in part.items()}
    if isinstance(part, list):
        return [_map_values(item, change, key, depth + 1) for item in part]
    return change(key, part)
