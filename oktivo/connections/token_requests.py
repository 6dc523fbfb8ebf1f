"""Asks a token server or a login for a token, and reads its answer. It stores nothing."""

import math
import time
from urllib.parse import parse_qsl, quote_plus, urlencode

from oktivo.connections.token_store import FETCH_SECONDS, TokenValues
from oktivo.core.auth import Auth, basic_credentials
from oktivo.core.bodies import FORM_TYPE, JSON_TYPE
from oktivo.core.content import read_content
from oktivo.core.expressions import Picker
from oktivo.core.http import NOT_IN_HEADERS, PreparedRequest, Reply
from oktivo.core.jsonvalue import Json, JsonObject, dump_json
from oktivo.core.login_body import fill_login_body
from oktivo.core.origins import origin_of, split_url
from oktivo.core.pairs import keep_as_written
from oktivo.core.redaction import Redactor
from oktivo.core.results import CallFailure
from oktivo.core.service_accounts import sign_assertion
from oktivo.outbound.sender import Sender, SendError

_JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_ASSUMED_LIFETIME = 3600
# A sign-in that gave no refresh token and no expiry lasts until the endpoint refuses it.
_LONGEST_LIFETIME = 10 * 365 * 86_400
_LONGEST_TOKEN = 20_000
_LONGEST_REASON = 300
# RFC 6749's word for a dead grant, then OpenID Connect's, and those of providers with their own.
_REVOKED = frozenset({
    "invalid_grant", "interaction_required", "consent_required", "login_required",
    "bad_refresh_token", "invalid_refresh_token", "token_revoked",
})  # fmt: skip
# Their refresh tokens survive use, so one may be sent again when its reply was lost.
_REUSABLE_AT = frozenset({
    "https://oauth2.googleapis.com", "https://login.microsoftonline.com", "https://api.hubapi.com",
})  # fmt: skip
_SECRET_FORM_FIELDS = ("assertion", "refresh_token", "code", "code_verifier")


class TokenFailure(CallFailure):
    # The provider is down or busy, and has done nothing with the request.
    is_passing = False
    # The refresh token is dead, or may have been spent on a reply that never came.
    is_revoked = False
    retry_after = ""


async def fetch_tokens(sender: Sender, auth: Auth, held: TokenValues) -> TokenValues:
    """New tokens in place of those held. Raises `TokenFailure`."""
    if auth.type == "login":
        return await _log_in(sender, auth)
    if auth.needs_person:
        form = {"grant_type": "refresh_token", "refresh_token": held.refresh_token}
    elif auth.grant == "jwt_bearer":
        claims = {"iss": auth.issuer, "sub": auth.subject, "aud": auth.token_url}
        assertion = sign_assertion(auth.private_key, {**claims, "scope": auth.scope})
        form = {"grant_type": _JWT_BEARER, "assertion": assertion}
    else:
        form = {"grant_type": "client_credentials", **({"scope": auth.scope} if auth.scope else {})}
    tokens, _ = await request_tokens(sender, auth, form, held)
    return tokens


async def request_tokens(
    sender: Sender, auth: Auth, form: dict[str, str], held: TokenValues | None = None
) -> tuple[TokenValues, JsonObject]:
    """Posts a grant as the client. Returns the tokens and the whole answer.

    Raises `TokenFailure`.
    """
    held = held or TokenValues()
    works_once = auth.needs_person and not held.is_reusable
    is_plain = held.wants_plain_basic
    request = _token_request(auth, form, is_plain)
    reply, answer = await _post(sender, auth, request, works_once)
    # RFC 6749 form-encodes the parts of Basic credentials, but many servers don't decode them.
    other = _token_request(auth, form, not is_plain)
    if other != request and _refuses_client(reply, answer):
        is_plain = not is_plain
        reply, answer = await _post(sender, auth, other, works_once)
    fields = answer if isinstance(answer, dict) else {}
    sent = [form.get(name, "") for name in _SECRET_FORM_FIELDS] + [held.access_token]
    access_token = _require_token(auth, reply, answer, fields.get("access_token"), sent)
    given = fields.get("refresh_token") if auth.needs_person else None
    refresh_token = given if given and isinstance(given, str) else held.refresh_token
    is_final = auth.needs_person and not refresh_token
    tokens = TokenValues(
        access_token,
        refresh_token,
        _lifetime(fields.get("expires_in"), _LONGEST_LIFETIME if is_final else _ASSUMED_LIFETIME),
        is_reusable=refresh_token == held.refresh_token
        or origin_of(auth.token_url) in _REUSABLE_AT,
        wants_plain_basic=is_plain,
    )
    return tokens, fields


def client_credentials(auth: Auth) -> list[str]:
    """The client's Basic credentials: form-encoded as RFC 6749 has it, and then as they are."""
    return [
        basic_credentials(spell(auth.client_id), spell(auth.client_secret))
        for spell in (quote_plus, str)
    ]


def no_token(auth: Auth, reason: str) -> TokenFailure:
    server = "login" if auth.type == "login" else "token server"
    return TokenFailure("integration_unavailable", f"The {server} gave no token: {reason}")


async def _log_in(sender: Sender, auth: Auth) -> TokenValues:
    body = dump_json(fill_login_body(auth.login_body, auth.secrets))
    reply, answer = await _post(sender, auth, _request(auth.login_url, JSON_TYPE, body), False)
    picked = Picker(auth.token_path).pick(answer)
    if isinstance(picked, str) and not auth.header_name:
        picked = picked.removeprefix("Bearer ")
    token = _require_token(auth, reply, answer, picked, [])
    return TokenValues(token, lifetime=auth.ttl_seconds or _ASSUMED_LIFETIME)


def _token_request(auth: Auth, form: dict[str, str], is_plain: bool) -> PreparedRequest:
    # Some providers have their own name for the client credentials grant.
    form = {**auth.token_params, **form} if auth.needs_person else {**form, **auth.token_params}
    basic: tuple[tuple[str, str], ...] = ()
    if auth.client_secret and auth.client_auth == "basic":
        basic = (("Authorization", f"Basic {client_credentials(auth)[is_plain]}"),)
    else:
        client = {"client_id": auth.client_id, "client_secret": auth.client_secret}
        form |= {name: value for name, value in client.items() if value}
    request = _request(auth.token_url, FORM_TYPE, urlencode(form).encode())
    return request._replace(headers=(*request.headers, *basic))


def _request(url: str, content_type: str, body: bytes) -> PreparedRequest:
    origin, rest = split_url(url)
    headers = (("Content-Type", content_type), ("Accept", JSON_TYPE))
    return PreparedRequest("POST", origin + keep_as_written(rest), headers, body)


async def _post(
    sender: Sender, auth: Auth, request: PreparedRequest, works_once: bool
) -> tuple[Reply, Json]:
    limit = time.monotonic() + FETCH_SECONDS
    try:
        reply = await sender.send(
            request, send_by=limit, answer_by=limit, resendable=not works_once
        )
    except SendError as error:
        if error.code in ("blocked_url", "internal_error"):
            raise TokenFailure(error.code, error.detail) from None
        failure = no_token(auth, error.detail)
        failure.is_revoked = works_once and error.sent and (error.status or 0) < 400
        failure.is_passing = error.code == "connection_failed" and not failure.is_revoked
        raise failure from None
    answer = read_content(reply).value
    if auth.type == "oauth2" and not isinstance(answer, dict):
        answer = dict(parse_qsl(reply.body.decode(errors="replace").strip()))
    return reply, answer


def _refuses_client(reply: Reply, answer: Json) -> bool:
    error = _error_of(answer)
    if error in _REVOKED or error == "invalid_scope":
        return False
    return reply.status in (400, 401, 403) or error == "invalid_client"


def _require_token(auth: Auth, reply: Reply, answer: Json, token: Json, sent: list[str]) -> str:
    is_usable = isinstance(token, str) and 0 < len(token) <= _LONGEST_TOKEN
    if reply.status < 300 and is_usable and not NOT_IN_HEADERS.search(token):
        return str(token)
    reason = f"HTTP {reply.status}"
    if reply.status < 300:
        reason = f"its reply has no {auth.token_path or 'access_token'}"
    if said := _explain(answer):
        # The server's words may echo what it was sent.
        secrets = [*auth.secret_values(), *client_credentials(auth), *sent]
        reason += f" ({Redactor(secrets, shortest=2).text(said)[:_LONGEST_REASON]})"
    failure = no_token(auth, " ".join(reason.split()))
    failure.is_passing = reply.status in (408, 429) or reply.status >= 500
    failure.is_revoked = (
        auth.needs_person and not failure.is_passing and _error_of(answer) in _REVOKED
    )
    failure.retry_after = reply.retry_after
    raise failure


def _error_of(answer: Json) -> str:
    fields = answer if isinstance(answer, dict) else {}
    codes = [str(fields.get(name, "")).lower() for name in ("error", "status")]
    return next((code for code in codes if code in _REVOKED), codes[0])


def _explain(answer: Json) -> str:
    fields = answer if isinstance(answer, dict) else {}
    fields = fields["error"] if isinstance(fields.get("error"), dict) else fields
    said = [fields.get(name) for name in ("error", "error_description", "message", "detail")]
    return ": ".join(dict.fromkeys(each for each in said if each and isinstance(each, str)))


def _lifetime(expires_in: object, assumed: float) -> float:
    try:
        seconds = float(str(expires_in))
    except ValueError:
        return assumed
    return assumed if math.isnan(seconds) else max(0, min(_LONGEST_LIFETIME, seconds))
