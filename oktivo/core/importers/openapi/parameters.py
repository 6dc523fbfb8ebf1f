"""Maps an operation's inputs to parameters. The model sees safe names, and the API its own."""

import re
from dataclasses import replace

from oktivo.core.bodies import JSON_TYPE, TYPED_PART
from oktivo.core.importers.names import Names, name_parameter, snake_case
from oktivo.core.importers.openapi import keywords
from oktivo.core.importers.openapi.document import Unimportable, prose_of, text_of
from oktivo.core.importers.openapi.inputs import OperationInput, OperationInputs, describe_json_text
from oktivo.core.importers.openapi.paths import PATH_VARIABLE
from oktivo.core.importers.openapi.references import Merger, variants_of
from oktivo.core.importers.openapi.schemas import convert_schemas, other_fields_of
from oktivo.core.importers.openapi.security import Security
from oktivo.core.jsonvalue import JsonObject, json_text
from oktivo.core.request import CONNECTION_HEADERS
from oktivo.core.schema import types_of

_OUR_HEADERS = CONNECTION_HEADERS | {"content-type", "idempotency-key"}
_VERSION = re.compile(r"header .*version|query api[-_]?version", re.I)
# Stands for a body's other keys among the parameters, none of which can have this name.
_OTHERS = "*"
_SEPARATORS = {"comma": "commas", "space": "spaces", "pipe": "|", "tab": "tabs"}


def place_inputs(
    merger: Merger, security: Security, inputs: OperationInputs, method: str
) -> tuple[JsonObject, list[str]]:
    """Returns the tool's schema, path, query, headers and body, and any warnings."""
    warnings: list[str] = []
    placed: list[tuple[OperationInput, str]] = []
    parameters: dict[str, OperationInput] = {}
    names = Names()
    for each in inputs.items:
        value = _choose_fixed_value(merger, security, each, warnings)
        if value is None:
            name = name_parameter(each.name)
            if name in names:
                where = "body" if each.location == "field" else each.location
                name = name_parameter(f"{where}_{name}")
            name = names.claim(name)
            parameters[name] = each = _fit_to_wire(merger, each, inputs.body_type)
            value = "{{" + name + "}}"
        if value:
            placed.append((each, value))
    if inputs.body_type == "multipart" and not any(i.location == "field" for i, _ in placed):
        raise Unimportable("It uploads a file (multipart/form-data), and a tool can't send files")

    template = _write_body(placed)
    written = {name: each.schema for name, each in parameters.items()}
    in_body = {name: each for name, each in parameters.items() if each.location == "field"}
    if inputs.open_body and template:
        # A template sends only what it names, so the model is asked for the body as a whole.
        others = [each for each in inputs.items if each.location != "field"]
        if inputs.body_type == "json" and len(others) + len(in_body) == len(inputs.items):
            whole = replace(inputs, items=[*others, inputs.open_body], open_body=None)
            return place_inputs(merger, security, whole, method)
        warnings.append("The API takes other keys in the body, and the tool sends the named ones")
    elif inputs.open_body:
        written[_OTHERS] = other_fields_of(inputs.open_body.schema)
    schemas, cuts = convert_schemas(merger, written)
    root: JsonObject = {"type": "object", "properties": schemas}
    if other_keys := schemas.pop(_OTHERS, None):
        root["additionalProperties"] = other_keys if written[_OTHERS] else True
    for name, each in parameters.items():
        # Little or nothing of a name in another script is left in its safe spelling.
        if not each.name.isascii():
            schemas[name].setdefault("description", prose_of(each.name, 200))
    required = [name for name, each in parameters.items() if each.is_required]
    nullable = [name for name in in_body if _takes_null(schemas[name])]
    send_null = [name for name in nullable if name in required]
    if method in ("PATCH", "PUT") and (kept := [n for n in nullable if n not in required]):
        warnings.append(
            f"A null won't clear {', '.join(kept)}, since models send null for what they leave "
            "alone. To let it, add the name to sendNull in the tool's settings"
        )
    # An API that needs no body still refuses an empty one that lacks its required fields.
    omits_body = inputs.is_body_optional and any(
        each.location == "body" or (each.location == "field" and each.is_required)
        for each in parameters.values()
    )
    if omits_body:
        needed = [name for name in required if name in in_body and name not in nullable]
        required = [name for name in required if name not in in_body]
        root |= _require_together(schemas, list(in_body), needed)
    fields = {
        "parameterSchema": {**root, "required": required},
        "path": _write_path(inputs.path, placed),
        "query": [_write_row(each, value) for each, value in placed if each.location == "query"],
        "headers": _write_headers(placed, inputs),
        "bodyType": inputs.body_type,
        "bodyTemplate": template,
        "sendNull": send_null,
        **({"omitEmptyBody": True} if omits_body else {}),
    }
    return fields, warnings + cuts


def _require_together(schemas: JsonObject, names: list[str], needed: list[str]) -> JsonObject:
    """Makes `needed` required once any of `names` is sent, and says so in their descriptions."""
    rules = {name: rest for name in names if (rest := [each for each in needed if each != name])}
    for name in needed if rules else ():
        about = schemas[name].get("description", "")
        schemas[name]["description"] = f"Required with any other field of the body. {about}".strip()
    return {"dependentRequired": rules} if rules else {}


def _choose_fixed_value(
    merger: Merger, security: Security, each: OperationInput, warnings: list[str]
) -> str | None:
    """The value to send instead of asking the model. Empty sends nothing, and None asks."""
    merged = merger.merge(each.schema)
    if each.location == "header" and each.name.lower() in _OUR_HEADERS:
        return ""
    if keywords.is_file(merged) or keywords.is_file(merger.merge(merged.get("items"))):
        if each.is_required:
            raise Unimportable(f"It uploads a file ({each.name}), and a tool can't send files")
        warnings.append(f"Left out {each.name}: a tool can't send files")
        return ""
    if security.is_credential(each.location, each.name, prose_of(merged.get("description"), 200)):
        if each.location != "path" and security.supplies(each.location, each.name):
            return ""
        if not each.is_required:
            warnings.append(f"Left out {each.name}: a model never fills a credential or a cookie")
            return ""
        secret = snake_case(each.name, "secret")
        warnings.append(f"{each.name} is a credential: add the secret {secret} to the connection")
        return "{{secrets." + secret + "}}"
    choices = keywords.list_choices(merged)
    if each.location == "header" and each.name.lower() == "accept":
        return text_of(merged.get("default", choices[0] if len(choices) == 1 else ""))
    # The document describes one version of the API, so the model has no version to choose.
    if "default" in merged and _VERSION.fullmatch(f"{each.location} {each.name}"):
        return text_of(merged["default"])
    if each.location in ("header", "query") and each.is_required and len(choices) == 1:
        return text_of(choices[0]) or None
    return None


def _fit_to_wire(merger: Merger, each: OperationInput, body_type: str) -> OperationInput:
    merged = merger.merge(each.schema)
    if each.location == "body" or (each.location == "field" and body_type == "json"):
        return each
    if each.location == "field" and body_type == "multipart" and each.style == "repeat":
        is_object = keywords.read_types(merged) == ["object"]
        media = each.media_type.partition(",")[0].strip() or (JSON_TYPE if is_object else "")
        if TYPED_PART.fullmatch(typed := f"{each.name};type={media}"):
            schema = describe_json_text(merger, merged) if is_object else each.schema
            return replace(each, name=typed, schema=schema)
    if each.location == "field" and each.style == "brackets":
        # A form's field has one name, so of "a list, or empty text" it can send only the list.
        variants = [merger.merge(variant) for variant in variants_of(merged)]
        lists = [variant for variant in variants if keywords.read_types(variant) == ["array"]]
        if len(lists) == 1 and not _holds_objects(merger, lists[0]):
            merged = {"description": merged.get("description"), **lists[0]}
            each = replace(each, schema=merged)
    if keywords.read_types(merged) != ["array"]:
        return each
    # A query row can join a list by itself, and a form's field can't.
    if each.style == "tab" or (each.location == "field" and each.style in _SEPARATORS):
        about = f"Separate with {_SEPARATORS[each.style]}. {text_of(merged.get('description'))}"
        return replace(each, schema={"type": "string", "description": about}, style="repeat")
    if each.style == "brackets" and not _holds_objects(merger, merged):
        return replace(each, name=each.name.removesuffix("[]") + "[]", style="repeat")
    return each


def _holds_objects(merger: Merger, array: JsonObject) -> bool:
    return "object" in keywords.read_types(merger.merge(array.get("items")))


def _write_path(path: str, placed: list[tuple[OperationInput, str]]) -> str:
    values = {
        each.name: {"label": ".", "matrix": f";{each.name}="}.get(each.style, "") + value
        for each, value in placed
        if each.location == "path"
    }
    return PATH_VARIABLE.sub(lambda found: values.get(found[1], found[0]), path)


def _write_row(each: OperationInput, value: str) -> JsonObject:
    has_style = each.style in ("comma", "space", "pipe", "brackets", "keys")
    return {"key": each.name, "value": value, "style": each.style if has_style else "repeat"}


def _write_headers(
    placed: list[tuple[OperationInput, str]], inputs: OperationInputs
) -> list[JsonObject]:
    headers = [(each.name, value) for each, value in placed if each.location == "header"]
    if cookies := [f"{each.name}={value}" for each, value in placed if each.location == "cookie"]:
        headers.append(("Cookie", "; ".join(cookies)))
    media = inputs.media_type
    if inputs.body_type in ("json", "raw") and media != JSON_TYPE and "*" not in media:
        headers.append(("Content-Type", media))
    return [{"key": name, "value": value} for name, value in headers]


def _write_body(placed: list[tuple[OperationInput, str]]) -> str:
    fields = {each.name: value for each, value in placed if each.location == "field"}
    # With no body template, the parameters that go nowhere else make up the body.
    if all(value == "{{" + name + "}}" for name, value in fields.items()):
        return "".join(value for each, value in placed if each.location == "body")
    return json_text(fields, indent=2)


def _takes_null(schema: JsonObject) -> bool:
    return any("null" in types_of(each) for each in (schema, *schema.get("anyOf", ())))
