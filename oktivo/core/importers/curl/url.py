"""The one URL that a curl command asks for."""

import re
from urllib.parse import unquote

from oktivo.core.errors import Invalid
from oktivo.core.importers.curl.options import CurlOptions
from oktivo.core.origins import origin_of

_PARTS = re.compile(r"(?:([A-Za-z][A-Za-z0-9+.-]*)://)?(?:([^/?#]*)@)?([^/?#]*)([^#]*).*", re.S)
_RANGE = re.compile(r"(?<![\\{])\{[\w.-]*+(,[\w.-]*+)++\}|(?<!\\)\[(\d+-\d+|[a-z]-[a-z])(:\d+)?\]")
_ONE_CHOICE = re.compile(r"(?<![\\{$])\{([\w.-]++)\}(?!\})")
_LAYOUT = re.compile(r"\n| (?=[?&][\w.\[\]-]++=)")
_STAND_IN = re.compile(r"<([A-Za-z][\w -]*+)>|/:([A-Za-z_]\w*+)")


def read_url(options: CurlOptions, warnings: list[str]) -> tuple[str, str, str | None]:
    """The origin, the path with its query, and the URL's own `user:password`."""
    # Docs lay a long URL out over several lines.
    url = "".join(map(str.strip, _LAYOUT.split(_only_url(options))))
    url = re.sub(r"(?i)%7B%7B([\w.-]++)%7D%7D", r"{{\1}}", url)
    parts = _PARTS.fullmatch(url)
    assert parts
    scheme, user, host, target = parts.groups()
    if variable := re.search(r"\{\{?[^{}]*+\}\}?|\$[\w{}:]++|<[^<>]*+>|%\w++%", host):
        raise Invalid(
            f"The URL's host holds the variable {variable[0][:80]}, and a tool's host is fixed: "
            "replace it with the real address, such as https://api.example.com"
        )
    if not scheme:
        warnings.append("The URL has no scheme, so it is http, as for curl. Most APIs need https")
    elif scheme.lower() not in ("http", "https"):
        raise Invalid(f"The URL must start with https:// or http://, not {scheme[:20]}://")
    try:
        origin = origin_of(f"{scheme or 'http'}://{host}")
    except ValueError as error:
        raise Invalid(str(error)) from None
    stand_ins = ["".join(names) for names in _STAND_IN.findall(target)]
    if not options.all("globoff"):
        stand_ins += _ONE_CHOICE.findall(target)
        target = _unglob(target)
    if names := ", ".join(stand_ins):
        warnings.append(f"The URL holds stand-ins ({names}): fill them in, or make them parameters")
    if not options.all("path-as-is"):
        target = _resolve_dots(target)
    return origin, target, user and unquote(user)


def _only_url(options: CurlOptions) -> str:
    urls = options.all("url")
    if not urls:
        raise Invalid("The command has no URL")
    if len(urls) > 1:
        raise Invalid(
            f'The command has multiple URLs ("{urls[0][:60]}", "{urls[1][:60]}"), and a tool has '
            "one. If either is part of a value, put the value in quotes"
        )
    # Chat apps and mail clients wrap a link as <url> or [url](url).
    return re.sub(r"^<(http.*)>$|^\[http[^\]]*+\]\((.*)\)$", r"\1\2", urls[0].strip())


def _unglob(target: str) -> str:
    if found := _RANGE.search(target):
        raise Invalid(f"curl expands {found[0][:60]} into multiple URLs: keep one, or add -g")
    return re.sub(r"\\([\[\]{}])", r"\1", _ONE_CHOICE.sub(r"\1", target))


def _resolve_dots(target: str) -> str:
    path, mark, query = target.partition("?")
    kept: list[str] = []
    for segment in path.split("/")[1:]:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if path.endswith(("/.", "/..")):
        kept.append("")
    return "".join(f"/{segment}" for segment in kept) + mark + query
