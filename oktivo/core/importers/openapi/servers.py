"""The base URL of an OpenAPI operation."""

import re
from collections.abc import Callable
from urllib.parse import urljoin

from oktivo.core.importers.openapi.document import Unimportable, list_of, object_of, text_of
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.origins import split_url


def find_base_url(levels: list[JsonObject], chosen: str, source_url: str) -> str:
    """Empty if there is none. `levels` run from the operation out to the document."""
    written = _list_servers(levels)
    if chosen:
        # A bare host completes a server that is only a path, and replaces any other.
        is_path = written[0].startswith("/") and not written[0].startswith("//")
        return chosen + written[0].rstrip("/") if is_path and not split_url(chosen)[1] else chosen
    usable = [url for each in written if (url := _complete(each, source_url))]
    return min(usable, key=lambda url: not url.startswith("https:"), default="")


def admit_server(url: str, check_url: Callable[[str], object]) -> str:
    """Returns the URL if it is allowed, or else its https form. Raises if neither is."""
    if not url:
        raise Unimportable("It has no full server address: enter a base URL")
    for candidate in (url, re.sub("^http:", "https:", url)):
        try:
            check_url(split_url(candidate)[0])
        except ValueError as error:
            problem = str(error)
        else:
            return candidate
    raise Unimportable(f"Its server, {url}, can't be used. {problem}")


def _list_servers(levels: list[JsonObject]) -> list[str]:
    document = levels[-1]
    if "swagger" not in document:
        servers = next(filter(None, (list_of(level.get("servers")) for level in levels)), [])
        return [_fill_variables(object_of(server)) for server in servers[:20]] or ["/"]
    path = "/" + text_of(document.get("basePath")).lstrip("/")
    if not (host := text_of(document.get("host")).rpartition("://")[2].rstrip("/")):
        return [path]
    schemes = list_of(levels[0].get("schemes") or document.get("schemes"))
    is_plain = "http" in schemes and "https" not in schemes
    return [f"{'http' if is_plain else 'https'}://{host}{path}"]


def _fill_variables(server: JsonObject) -> str:
    def fill(found: re.Match[str]) -> str:
        variable = object_of(object_of(server.get("variables")).get(found[1]))
        first: Json = next(iter(list_of(variable.get("enum"))), found[0])
        return text_of(variable.get("default", first))[:500]

    return re.sub(r"\{([^{}]*+)\}", fill, text_of(server.get("url")).strip()[:500])


def _complete(url: str, source_url: str) -> str:
    try:
        origin, rest = split_url(urljoin(source_url or "https:", url))
    except ValueError:
        return ""
    return "" if re.search(r"[{}?#]", rest) else origin + rest.rstrip("/")
