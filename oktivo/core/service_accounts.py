"""A service account's private key, and the signed assertion that it trades for a token."""

import json
import re
import time
from functools import lru_cache

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from oktivo.core.jsonvalue import JsonObject

_KEY_FILE_FIELDS = {"private_key": "privateKey", "client_email": "issuer", "token_uri": "tokenUrl"}
_PEM = re.compile(r"(-----BEGIN [A-Z ]+-----)([^-]+)(-----END [A-Z ]+-----)")
# Salesforce accepts no more than three minutes.
_ASSERTION_SECONDS = 180


def read_key_file(text: str) -> JsonObject:
    """The `auth` fields in Google's JSON key file. Text that isn't JSON has none.

    Raises `ValueError` with the reason.
    """
    text = text.strip().removeprefix("\ufeff")
    if not text.startswith("{"):
        return {}
    try:
        file = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        raise ValueError("The key file is cut short or damaged: paste all of it") from None
    if not file.get("private_key"):
        raise ValueError("This file has no private key. Use a service account's key file")
    return {name: file[key] for key, name in _KEY_FILE_FIELDS.items() if key in file}


@lru_cache(maxsize=256)
def load_key(pem: str) -> RSAPrivateKey:
    """Raises `ValueError` with the reason."""
    # A key that was copied out of a JSON file has \n for line ends, and a one-line field has none.
    pem = _PEM.sub(
        lambda m: "\n".join(["", m[1], *m[2].split(), m[3], ""]), pem.replace("\\n", "\n")
    )
    try:
        key = load_pem_private_key(pem.encode(), None)
    except TypeError:
        raise ValueError("This key has a passphrase: export it without one") from None
    except (ValueError, UnsupportedAlgorithm):
        raise ValueError("Paste the whole key file, or a key from BEGIN to END") from None
    if not isinstance(key, RSAPrivateKey):
        raise ValueError("Use an RSA key")
    return key


def sign_assertion(pem: str, claims: dict[str, str]) -> str:
    now = int(time.time())
    given = {name: value for name, value in claims.items() if value}
    return jwt.encode(
        {**given, "iat": now, "exp": now + _ASSERTION_SECONDS}, load_key(pem), "RS256"
    )
