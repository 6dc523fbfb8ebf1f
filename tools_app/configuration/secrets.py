"""A document holds no secret. These keep each out of an export, and in place through an apply."""

from oktivo.core.api_model import without
from oktivo.core.auth import AUTH_FIELDS, NO_AUTH, NOT_ENTERED, Auth
from oktivo.core.config_document import AUTH_SECRETS, read_environment_name
from oktivo.core.credential_detection import credentials_in_body, extract_embedded, looks_secret
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject, json_text
from oktivo.core.redaction import MASK, Redactor
from oktivo.core.spec import TEMPLATE_FIELDS, ToolSpec

# What a credential can't work without. Basic auth has its own rule.
_NEEDED = {
    "bearer": "token",
    "api_key": "token",
    "client_credentials": "clientSecret",
    "jwt_bearer": "privateKey",
}


def stands_for_secret(value: Json) -> bool:
    return value == MASK or read_environment_name(value) is not None


def show_auth(public: JsonObject) -> JsonObject:
    """A stored `${NAME}` is dropped too, or it would draw that variable out of whoever applies."""
    usual = NO_AUTH.to_json()
    return {
        name: value
        for name, value in without(public, frozenset({"missingSecrets", "optionalSecrets"})).items()
        if name == "type" or not (value == usual.get(name) or stands_for_secret(value))
    }


def complete_auth(given: Json, stored: Auth) -> Json:
    """The update that gives `stored` exactly these settings, and keeps the secrets left out.

    A secret that a new credential needs, and isn't given, becomes `NOT_ENTERED`.
    """
    if not isinstance(given, dict):
        return given
    named, listed = given.get("secrets") or {}, given.get("secretNames") or []
    if not isinstance(named, dict):
        return given
    if not isinstance(listed, list) or not all(isinstance(name, str) for name in listed):
        raise Invalid.about("auth.secretNames", "Give a list of names")
    sent = {
        name: value
        for name, value in without(given, frozenset({"secrets"})).items()
        if value is not None and not (name in AUTH_SECRETS and stands_for_secret(value))
    }
    if given and "type" not in sent and stored.type != "none":
        # The default would erase the stored secret.
        raise Invalid.about("auth.type", f"Write {stored.type} to keep it, or none to remove it")
    kind = sent.setdefault("type", "none")
    method = sent.setdefault("grant", NO_AUTH.grant) if kind == "oauth2" else kind
    usual = NO_AUTH.to_json()
    for name in AUTH_FIELDS.get(str(method), ()):
        if name not in (*AUTH_SECRETS, "signIn"):
            sent.setdefault(name, usual[name])

    entered = {name: value for name, value in named.items() if not stands_for_secret(value)}
    if not (stored.is_empty or stored.lacks_secret):
        # A credential that works is never traded for one that waits for its secret.
        return {**sent, "secrets": entered}
    kept = stored.whole() if kind == stored.type else {}
    kept = {name: value for name, value in kept.items() if value != NOT_ENTERED}
    needed = _NEEDED.get(str(method))
    if kind == "basic":
        needed = "password" if "username" in sent else "username"
    if needed and needed not in sent and needed not in kept:
        sent[needed] = NOT_ENTERED
    lacking = [n for n in (*listed, *named) if stored.secrets.get(n, NOT_ENTERED) == NOT_ENTERED]
    return {**sent, "secrets": dict.fromkeys(lacking, NOT_ENTERED) | entered}


def mask_request(spec: ToolSpec, fields: JsonObject) -> JsonObject:
    """`fields`, less any credential that was typed into the request and not made a named secret."""
    values = [value for _, value in credentials_in_body(spec)]
    values += extract_embedded(spec.to_json())[1].values()
    rows = (*spec.headers, *spec.query)
    values += [r.value for r in rows if "{{" not in r.value and looks_secret(r.key, r.value)]
    if values:
        redactor = Redactor(values, shortest=4)
        fields = fields | {n: redactor.json(fields[n]) for n in TEMPLATE_FIELDS if n in fields}
    sensitive = {
        name: MASK
        for name, value in spec.fixed_params.items()
        if name in spec.sensitive_params and "{{" not in json_text(value)
    }
    return fields | {"fixedParams": fields["fixedParams"] | sensitive} if sensitive else fields


def unmask_request(given: JsonObject, shown: JsonObject, stored: JsonObject) -> JsonObject:
    """Puts back what `mask_request` took out of `shown`."""
    return given | {
        name: _unmask(name, given[name], shown.get(name), stored.get(name))
        for name in TEMPLATE_FIELDS
        if name in given
    }


def _unmask(path: str, given: Json, shown: Json, stored: Json) -> Json:
    if MASK not in json_text(given):
        return given
    if given == shown:
        return stored
    if isinstance(given, dict) and isinstance(shown, dict):
        return {k: _unmask(f"{path}.{k}", v, shown.get(k), stored.get(k)) for k, v in given.items()}
    raise Invalid.about(
        path,
        f"{MASK} stands for a secret that wasn't exported. Add it to auth.secrets, "
        "and write {{secrets.its_name}} here",
    )
