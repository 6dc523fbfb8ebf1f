"""The browser's part of OAuth's authorization code grant (RFC 6749, 4.1), with PKCE (RFC 7636)."""

import base64
import hashlib
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from oktivo.core.errors import Invalid

# Anyone can write a callback's query, so only what looks like an error code is repeated.
_ERROR_CODE = re.compile(r"[a-z_]{1,48}")


def code_challenge(verifier: str) -> str:
    digest = hashlib.sha256(verifier.encode()).digest()
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def authorization_url(
    endpoint: str, params: Mapping[str, str], *, redirect_uri: str, state: str, verifier: str
) -> str:
    """Keeps the endpoint's query. Neither it nor `params` can replace what protects the flow."""
    parts = urlsplit(endpoint.strip())
    query = {
        **dict(parse_qsl(parts.query, keep_blank_values=True)),
        **{name: value for name, value in params.items() if value},
        "response_type": "code",
        "redirect_uri": redirect_uri,
        "state": state,
        "code_challenge": code_challenge(verifier),
        "code_challenge_method": "S256",
    }
    return parts._replace(query=urlencode(query, quote_via=quote), fragment="").geturl()


def exchange_form(callback: Mapping[str, str], redirect_uri: str, verifier: str) -> dict[str, str]:
    """The token request for a callback's query. Raises `Invalid` if that holds no code."""
    error = callback.get("error", "")
    if error == "access_denied":
        raise Invalid("Access wasn't allowed")
    if error or not callback.get("code"):
        reason = f" ({error})" if _ERROR_CODE.fullmatch(error) else ""
        raise Invalid(f"The provider refused the sign-in{reason}")
    return {
        "grant_type": "authorization_code",
        "code": callback["code"],
        "redirect_uri": redirect_uri,
        "code_verifier": verifier,
    }
