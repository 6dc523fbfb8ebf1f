"""The operator's address policy, and the part of it that is checked when something is saved."""

import re
from functools import cache

from django.conf import settings

from oktivo.core.auth import Auth
from oktivo.core.errors import Invalid, as_field_error
from oktivo.core.origins import split_url
from oktivo.outbound.addresses import AddressPolicy


@cache
def address_policy() -> AddressPolicy:
    return AddressPolicy(settings.ALLOWED_TARGETS, settings.WARM_UP)


def check_target(url: str, field: str) -> str:
    """Returns the URL's origin. Raises `Invalid` if the policy refuses it, judged without DNS."""
    with as_field_error(field):
        origin, _ = split_url(url)
        address_policy().check_url(origin)
    return origin


def check_auth_targets(auth: Auth) -> None:
    for name, url in auth.urls.items():
        check_target(url, f"auth.{name}")


def clean_origins(written: tuple[str, ...]) -> list[str]:
    """People paste whole URLs, of which only the origin counts."""
    if not written:
        raise Invalid.missing("origins")
    return list(dict.fromkeys(check_target(url, "origins") for url in written))


def check_base_url(url: str) -> str:
    """Returns the origin of a connection's base URL."""
    origin = check_target(url, "baseUrl")
    if re.search(r"[?#{}\s]", url):
        raise Invalid.about("baseUrl", "Enter only a host and a path, as in https://example.com/v1")
    return origin
