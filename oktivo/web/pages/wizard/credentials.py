"""The auth form over a draft. A secret goes into the draft, and never comes back out to a page."""

from django.http import QueryDict
from pydantic.alias_generators import to_camel

from oktivo.core.api_model import without
from oktivo.core.auth import OPTIONAL_SECRETS, SECRET_FIELDS, Auth
from oktivo.core.jsonvalue import JsonObject
from oktivo.web.pages.auth_form import AuthForm, fields_of
from oktivo.web.pages.forms import SecretField
from tools_app.drafts import ToolDraft

_SECRET = frozenset({*SECRET_FIELDS, "password"})


def auth_form(draft: ToolDraft) -> AuthForm:
    auth = draft.values["auth"]
    is_stored = all(_opened(draft).get(name) == auth.get(name) for name in ("type", "grant"))
    form = AuthForm(stored=public_auth(draft))
    for name, field in form.fields.items():
        if isinstance(field, SecretField):
            field.is_set = field.is_set and (is_stored or bool(auth.get(to_camel(name))))
    return form


def take_auth(draft: ToolDraft, data: QueryDict) -> None:
    form = AuthForm(data, stored=public_auth(draft))
    if not form.is_valid():
        return
    before, sent = draft.values["auth"], form.to_auth()
    stored = _opened(draft).get("secretNames", ())
    kept = {name: value for name, value in before.get("secrets", {}).items() if value != ""}
    named = {**kept, **sent.pop("secrets")}
    named = {name: value for name, value in named.items() if value is not None or name in stored}
    draft.entered_secrets |= {key: before[key] for key in before.keys() & {*_SECRET, "username"}}
    needed = draft.entered_secrets.keys() & set(map(to_camel, fields_of(sent)))
    sent = {**{key: draft.entered_secrets[key] for key in needed}, **sent}
    auth = {**sent, "secrets": named} if named else sent
    settings = without(_opened(draft), frozenset({"secretNames", "optionalSecrets"}))
    is_untouched = _filled(auth) == settings and not auth.keys() & {*OPTIONAL_SECRETS}
    draft.fields["auth"] = _opened(draft) if is_untouched else auth


def public_auth(draft: ToolDraft) -> JsonObject:
    auth, opened = draft.values["auth"], _opened(draft)
    hidden = {*_SECRET, "secrets"}
    if auth["type"] == "basic" and auth.get("username") != opened.get("username"):
        hidden.update(Auth.model_construct(**auth).secret_fields)
    named = {**dict.fromkeys(opened.get("secretNames", ()), True), **auth.get("secrets", {})}
    had = opened.get("optionalSecrets", ())
    return {
        **without(auth, frozenset(hidden)),
        "secretNames": list(_filled(named)),
        "optionalSecrets": [name for name in OPTIONAL_SECRETS if auth.get(name, name in had)],
    }


def _filled(auth: JsonObject) -> JsonObject:
    return {name: value for name, value in auth.items() if value}


def _opened(draft: ToolDraft) -> JsonObject:
    opened: JsonObject = draft.opened_fields.get("auth", {})
    return opened
