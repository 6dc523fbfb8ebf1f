"""An operation's path with each variable as `{name}`, however its framework wrote it."""

import re
from collections.abc import Collection

from oktivo.core.importers.openapi.document import Unimportable

PATH_VARIABLE = re.compile(r"\{+([^{}/]++)\}+")

_LONGEST = 1000
_QUERY_EXPANSION = re.compile(r"\{[?&][^{}]*+\}")
_RESOURCE_NAME = re.compile(r"\{([\w.]++)=([^{}]*+)\}")
_CONSTRAINED = re.compile(r"\{[+*]*+([\w.-]++)(?:[?*+]|:(?:[^{}]|\{[^{}]*+\})*+)?\}")
_AFTER_COLON = re.compile(r"(?<=/):(\w++)")


def tidy_path(written: str, declared: Collection[tuple[str, str]]) -> str:
    """`declared` holds the location and name of each of the operation's parameters."""
    if len(written) > _LONGEST:
        raise Unimportable(f"Its path is over {_LONGEST:,} characters long")
    in_path = {name.lower(): name for location, name in declared if location == "path"}

    def name_variable(found: re.Match[str]) -> str:
        if ("path", found[0][1:-1]) in declared:
            return found[0]
        return "{" + in_path.get(found[1].lower(), found[1]) + "}"

    # Some documents tell operations on one path apart by a fragment, which is never sent.
    path = "/" + _QUERY_EXPANSION.sub("", written).partition("#")[0].strip().removeprefix("/")
    path = _AFTER_COLON.sub(lambda f: name_variable(f) if f[1].lower() in in_path else f[0], path)
    path = _CONSTRAINED.sub(name_variable, _RESOURCE_NAME.sub(_spell_out, path))
    path, _, query = path.partition("?")
    pairs = [
        pair
        for pair in query.split("&")
        if pair and not ("{" in pair and ("query", pair.partition("=")[0]) in declared)
    ]
    return f"{path}?{'&'.join(pairs)}" if pairs else path


def _spell_out(found: re.Match[str]) -> str:
    """`{name=shelves/*}` is `shelves/{shelves_id}`: a value's own slashes would be escaped."""
    segments = re.sub(r"(?<!\w)(\w++)/\*++", r"\1/{\1_id}", found[2])
    return re.sub(r"\*++", "{" + found[1] + "}", segments)
