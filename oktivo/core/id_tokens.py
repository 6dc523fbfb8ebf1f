"""Checks what an OpenID provider says about a person (OpenID Connect Core, 3.1.3.7 and 5.3.2)."""

from contextlib import suppress

import jwt

from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import JsonObject

# No HMAC, whose key would be a secret that the provider isn't alone in knowing.
_ALGORITHMS = [*(f"{kind}{n}" for kind in ("RS", "PS", "ES") for n in (256, 384, 512)), "EdDSA"]
_CLOCK_SKEW_SECONDS = 60
_FAULTS: dict[type[Exception], str] = {
    jwt.InvalidIssuerError: "is from another issuer",
    jwt.InvalidAudienceError: "is meant for another app",
    jwt.ExpiredSignatureError: "has expired",
    jwt.ImmatureSignatureError: "is dated in the future: check this server's clock",
}


def read_id_token(
    token: str, keys: JsonObject, *, issuer: str, client_id: str, nonce: str
) -> JsonObject:
    """Its claims. `keys` is the provider's JWK set. Raises `Invalid`, naming the failed check."""
    try:
        claims = _decode(token, keys, issuer, client_id)
    except jwt.PyJWTError as error:
        raise _refuse(_FAULTS.get(type(error), "is incomplete or can't be read")) from None
    if claims.get("azp", client_id) != client_id:
        raise _refuse(_FAULTS[jwt.InvalidAudienceError])
    if claims.get("nonce") != nonce:
        raise _refuse("belongs to another sign-in")
    return claims


def verified_email(claims: JsonObject) -> str:
    email, is_verified = claims.get("email"), claims.get("email_verified")
    if not email or not isinstance(email, str):
        raise Invalid("The provider gave no email address")
    # Some providers send it as text.
    if is_verified is not True and is_verified != "true":
        raise Invalid("The provider doesn't say that your email address is verified")
    # Lowering the Kelvin sign gives a k, and so someone else's address.
    return email.lower() if email.isascii() else email


def _decode(token: str, keys: JsonObject, issuer: str, client_id: str) -> JsonObject:
    for key in jwt.PyJWKSet.from_dict(keys).keys:
        with suppress(jwt.InvalidSignatureError, jwt.InvalidAlgorithmError):
            return jwt.decode(
                token,
                key,
                _ALGORITHMS,
                {"require": ["exp", "iat", "sub"]},
                issuer=issuer,
                audience=client_id,
                leeway=_CLOCK_SKEW_SECONDS,
            )
    raise _refuse("isn't signed with the provider's key")


def _refuse(fault: str) -> Invalid:
    return Invalid(f"The provider's answer {fault}")
