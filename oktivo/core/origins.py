"""Origins (`https://host[:port]`), spelled one way so that they can be compared."""

import re
from functools import lru_cache

from yarl import URL

_ORIGIN_AND_REST = re.compile(r"(https?://[^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*\.?|[0-9a-f:.]+")


def split_url(url: str) -> tuple[str, str]:
    """The origin, and the rest exactly as written. Raises `ValueError` with the reason."""
    match = _ORIGIN_AND_REST.fullmatch(url.strip())
    if not match:
        raise ValueError("Enter a full URL, such as https://api.example.com")
    return _spell(match[1]), match[2]


def origin_of(url: str) -> str:
    return split_url(url)[0]


@lru_cache(maxsize=4096)
def _spell(written: str) -> str:
    if "{{" in written:
        raise ValueError("Placeholders can't be used in the scheme or host")
    if "@" in written:
        raise ValueError("The URL holds a user name or password: put them in auth instead")
    try:
        parsed = URL(written)
        if _HOST.fullmatch(parsed.raw_host or "") and parsed.explicit_port != 0:
            return str(parsed.origin())
    except ValueError:
        pass
    raise ValueError("The URL's host or port isn't valid")
