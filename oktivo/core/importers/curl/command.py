"""A pasted cURL command as a tool that sends what curl would. Nothing is run or read from disk."""

from dataclasses import dataclass
from typing import get_args

from oktivo.core.api_model import without
from oktivo.core.auth import NO_AUTH
from oktivo.core.bodies import FORM_TYPE, JSON_TYPE
from oktivo.core.checks import parse_tool
from oktivo.core.credential_detection import (
    is_issued_key,
    is_literal_credential,
    move_credentials,
    names_a_credential,
)
from oktivo.core.errors import Invalid
from oktivo.core.http import Header, Method
from oktivo.core.importers.curl.body import (
    choose_body,
    encode_data,
    join_data,
    join_form,
    refuse_file,
)
from oktivo.core.importers.curl.options import CurlOptions, read_options
from oktivo.core.importers.curl.postman import Variables
from oktivo.core.importers.curl.shell import ShellCommand, split_command
from oktivo.core.importers.curl.url import read_url
from oktivo.core.importers.names import Names, name_request, snake_case
from oktivo.core.importers.spans import find_body_spans
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.limits import MAX_REQUEST_BYTES
from oktivo.core.request import CONNECTION_HEADERS

_DROPPED_HEADERS = CONNECTION_HEADERS | {"proxy-authorization", "alt-used"}


@dataclass(frozen=True, slots=True)
class CurlImport:
    tool: JsonObject
    warnings: list[str]


def import_curl(command: str) -> CurlImport:
    """Raises `Invalid` about `curl`, naming the cause."""
    try:
        if len(command) > MAX_REQUEST_BYTES:
            raise Invalid("The command is over 1 MB")
        imported = _convert(split_command(command))
        NO_AUTH.updated(imported.tool["auth"])
        parse_tool(without(imported.tool, frozenset({"auth"})))
    except Invalid as error:
        raise Invalid(error.message, {"curl": [error.message]}) from None
    return imported


def _convert(command: ShellCommand) -> CurlImport:
    options = read_options(command.words)
    warnings = options.warnings + _warn_of_shell(command)
    data, form = join_data(options, command.stdin), join_form(options, warnings)
    if data is not None and form is not None:
        raise Invalid("The command has both --data and --form, and curl sends only one of them")
    origin, target, url_user = read_url(options, warnings)
    query = [v[1:] if v.startswith("+") else encode_data(v) for v in options.all("url-query")]
    if options.all("get") and data is not None:
        query, data = [data, *query], None
    if added := "&".join(filter(None, query)).replace("#", "%23"):
        target += ("" if target.endswith(("?", "&")) else "&" if "?" in target else "?") + added
    method = _read_method(options, has_body=data is not None or form is not None)
    headers = _read_headers(options, warnings)

    body_type, template = ("none", "") if form is None else ("multipart", form)
    if data is not None:
        content_type = _find_header(headers, "content-type")
        body_type, template = choose_body(data, content_type or FORM_TYPE, warnings)
        if not content_type and body_type != "form":
            headers.append(("Content-Type", FORM_TYPE))

    variables = Variables()
    is_json = body_type == "json" or (body_type == "multipart" and template.startswith('{"'))
    auth = _read_auth(options, url_user, headers, variables, warnings)
    name = name_request(method, target)
    tool = {
        "toolName": name,
        # The path is left out: the model reads this, and a webhook's path is often its secret.
        "toolDescription": name.replace("_", " ").capitalize() + ".",
        "method": method,
        "baseUrl": origin,
        "headers": [{"key": k, "value": variables.in_header(k, v)} for k, v in headers],
        "path": variables.in_text(target),
        "bodyType": body_type,
        "bodyTemplate": (variables.in_json if is_json else variables.in_text)(template),
        "parameterSchema": {
            "type": "object",
            "properties": variables.parameters,
            "required": list(variables.parameters),
        },
        "auth": {**auth, "secrets": variables.secrets} if variables.secrets else auth,
    }
    tool, moved = move_credentials(tool)
    if moved := moved + _move_body_credentials(tool):
        warnings.append(f"Moved to auth, where it is encrypted: {', '.join(dict.fromkeys(moved))}")
    return CurlImport(tool, list(dict.fromkeys(warnings + variables.list_warnings())))


def _warn_of_shell(command: ShellCommand) -> list[str]:
    warnings = [
        f"{variable} is a shell variable, and was kept as text: put its value in its place"
        for variable in command.variables
    ]
    if command.is_one_of_several:
        warnings.append("The paste has several curl commands, and only the first was imported")
    return warnings


def _read_method(options: CurlOptions, *, has_body: bool) -> str:
    method = (options.last("request") or ("POST" if has_body else "GET")).strip().upper()
    if method not in get_args(Method):
        raise Invalid(f"A tool's method is GET, POST, PUT, PATCH or DELETE, not {method[:20]}")
    return method


def _read_headers(options: CurlOptions, warnings: list[str]) -> list[Header]:
    headers, named = [], set()
    for written in options.all("header"):
        if written.startswith("@"):
            raise refuse_file(written)
        name, colon, value = map(str.strip, written.partition(":"))
        # `Name;` sends an empty header, and `Name:` sends none.
        if not colon and name.endswith(";"):
            name = name[:-1]
            headers.append((name, ""))
        elif name and value:
            headers.append((name, value))
        elif name and not colon:
            warnings.append("Ignored a header with no colon, as curl does")
        named.add(name.lower())
    cookies = [cookie for cookie in options.all("cookie") if "=" in cookie]
    if len(cookies) < len(options.all("cookie")):
        warnings.append("Ignored a cookie file: nothing is read from disk")
    json_type = JSON_TYPE if options.all("json") else None
    implied = {
        "User-Agent": options.last("user-agent"),
        "Referer": (options.last("referer") or "").removesuffix(";auto"),
        "Range": (span := options.last("range")) and f"bytes={span}",
        "Cookie": ";".join(cookies),
        "Content-Type": json_type,
        "Accept": json_type,
    }
    headers += [
        (name, text) for name, text in implied.items() if text and name.lower() not in named
    ]
    if dropped := [name for name, _ in headers if name.lower() in _DROPPED_HEADERS]:
        warnings.append(f"Dropped headers that describe the connection: {', '.join(dropped)}")
    if masked := [name for name, value in headers if "•••" in value]:
        warnings.append(f"The value of {', '.join(masked)} was copied masked: enter the real one")
    if "idempotency-key" in named:
        # Drop the idempotency key: were it fixed, every write would get the first one's result.
        headers = [(name, value) for name, value in headers if name.lower() != "idempotency-key"]
        warnings.append("Dropped the Idempotency-Key header: Oktivo makes a new one for each write")
    return [(name, value) for name, value in headers if name.lower() not in _DROPPED_HEADERS]


def _find_header(headers: list[Header], name: str) -> str:
    return next((value for key, value in headers if key.lower() == name), "")


def _read_auth(
    options: CurlOptions,
    url_user: str | None,
    headers: list[Header],
    variables: Variables,
    warnings: list[str],
) -> JsonObject:
    if _find_header(headers, "authorization"):
        return {"type": "none"}
    if token := options.last("oauth2-bearer"):
        return {"type": "bearer", "token": variables.in_credential(token)}
    user = variables.in_credential(options.last("user") or url_user or "")
    username, colon, password = user.partition(":")
    if not (username or password):
        return {"type": "none"}
    if not colon and options.last("user"):
        warnings.append("curl would ask for the password: if there is one, enter it in auth")
    return {"type": "basic", "username": username, "password": password}


def _move_body_credentials(tool: JsonObject) -> list[str]:
    """Turns a body's `client_secret` and the like into named secrets, and returns their keys."""
    secrets = dict(tool["auth"].get("secrets", {}))
    names, text, position = Names(secrets), tool["bodyTemplate"], 0
    pieces, moved = [], []
    for span in find_body_spans(tool):
        is_text = isinstance(span.value, str) and span.value == span.value.strip()
        is_certain = is_text and (names_a_credential(span.key) or is_issued_key(span.value))
        if is_certain and is_literal_credential(span.key, span.value):
            name = names.claim(snake_case(span.key, "secret"))
            secrets[name] = span.value
            pieces += [text[position : span.start], span.write("secrets." + name)]
            position = span.end
            moved.append(span.key)
    if moved:
        tool["bodyTemplate"] = "".join(pieces) + text[position:]
        tool["auth"] = {**tool["auth"], "secrets": secrets}
    return moved
