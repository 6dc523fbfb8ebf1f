"""The inputs of one OpenAPI operation, in one form for versions 2 and 3."""

from dataclasses import dataclass, field

from oktivo.core.bodies import FORM_TYPE, JSON_TYPE
from oktivo.core.importers.openapi.document import (
    Unimportable,
    list_of,
    object_of,
    resolve,
    text_of,
)
from oktivo.core.importers.openapi.keywords import find_example, is_on, read_types
from oktivo.core.importers.openapi.paths import PATH_VARIABLE, tidy_path
from oktivo.core.importers.openapi.references import BROKEN, Merger
from oktivo.core.importers.openapi.schemas import list_fields, other_fields_of, with_example
from oktivo.core.jsonvalue import Json, JsonObject, json_text

_MULTIPART = "multipart/form-data"
_SWAGGER_STYLES = {"csv": "comma", "ssv": "space", "pipes": "pipe", "tsv": "tab"}
_STYLES = {"form": "comma", "spaceDelimited": "space", "pipeDelimited": "pipe"}


@dataclass(frozen=True, slots=True)
class OperationInput:
    # path, query, header, cookie, field (of the body) or body (all of it)
    location: str
    name: str
    schema: Json
    is_required: bool
    style: str = "repeat"
    # The media type that the document gives a multipart field.
    media_type: str = ""


@dataclass(slots=True)
class OperationInputs:
    path: str
    items: list[OperationInput] = field(default_factory=list)
    body_type: str = "none"
    media_type: str = ""
    # The body may be left out, and its required fields are required only if it is sent.
    is_body_optional: bool = False
    # The body as one input, if it takes other keys besides its named fields.
    open_body: OperationInput | None = None


def read_inputs(merger: Merger, path: str, levels: list[JsonObject]) -> OperationInputs:
    """`levels` are the operation, its path item and the document."""
    operation, item, document = levels
    declared = {
        (text_of(parameter.get("in")).strip().lower(), text_of(parameter.get("name"))): parameter
        for written in (*list_of(item.get("parameters")), *list_of(operation.get("parameters")))
        if (parameter := resolve(document, written))
    }
    inputs = OperationInputs(tidy_path(path, declared))
    for name in dict.fromkeys(PATH_VARIABLE.findall(inputs.path)):
        parameter = {**declared.get(("path", name), {}), "required": True}
        inputs.items += _read_parameter(merger, "path", name, parameter)
    for (location, name), parameter in declared.items():
        if name and location in ("query", "header", "cookie"):
            inputs.items += _read_parameter(merger, location, name, parameter)
        elif location not in ("path", "formdata", "body"):
            raise Unimportable(f'Its parameter "{name[:60]}" has no name, or no valid "in"')

    consumes = [text_of(m) for m in list_of(operation.get("consumes", document.get("consumes")))]
    if form := {name: each for (where, name), each in declared.items() if where == "formdata"}:
        is_multipart = _MULTIPART in consumes and FORM_TYPE not in consumes
        inputs.body_type = "multipart" if is_multipart else "form"
        for name, parameter in form.items():
            inputs.items += _read_parameter(merger, "field", name, parameter)
    elif body := next((each for (where, _), each in declared.items() if where == "body"), None):
        _add_body(inputs, merger, body, dict.fromkeys(consumes or [JSON_TYPE], body))
    elif body := resolve(document, operation.get("requestBody")):
        _add_body(inputs, merger, body, object_of(body.get("content")))
    return inputs


def describe_json_text(merger: Merger, merged: JsonObject) -> JsonObject:
    """The schema of a value that travels as JSON inside a query or a form."""
    names = ", ".join(name for name, _, _ in list_fields(merger, merged))
    what = f"JSON, as text, with the fields {names}" if names else "JSON, as text"
    return {"type": "string", "description": f"{what}. {text_of(merged.get('description'))}"}


def _read_parameter(
    merger: Merger, location: str, name: str, parameter: JsonObject
) -> list[OperationInput]:
    is_required = is_on(parameter.get("required"))
    own = {"description": parameter["description"]} if parameter.get("description") else {}
    if "content" in parameter:
        schema = object_of(next(iter(object_of(parameter["content"]).values()), None)).get("schema")
        text = describe_json_text(merger, {**merger.merge(schema), **own})
        return [OperationInput(location, name, text, is_required)]
    if "schema" in parameter:
        described = with_example(merger, parameter["schema"], find_example(parameter))
        schema = {**merger.merge(described), **own}
        style = _read_style(parameter)
    else:
        schema = {key: value for key, value in parameter.items() if key != "required"}
        style = text_of(parameter.get("collectionFormat", "csv"))
        style = _SWAGGER_STYLES.get(style, "brackets" if style == "brackets" else "repeat")
    if not read_types(schema) and not schema.keys() & {"oneOf", "anyOf"}:
        schema.setdefault("type", "string")
    # In a path or a header, an object is a list of its keys and values.
    if location in ("path", "header") and read_types(schema) == ["object"]:
        form = '["key=value", …]' if is_on(parameter.get("explode")) else '["key", "value", …]'
        keys = ", ".join(key for key, _, _ in list_fields(merger, schema)) or "any"
        about = f"As {form}. Keys: {keys}. {text_of(schema.get('description'))}"
        schema = {"type": "array", "items": {"type": "string"}, "description": about}
    # An exploded object has no name on the wire: each of its fields is a pair of its own.
    if location == "query" and style == "repeat" and (folded := merger.fold(schema)):
        named = [
            OperationInput(location, key, child, is_required and need)
            for key, child, need in list_fields(merger, folded)
        ]
        others = other_fields_of(folded)
        if named and others is None:
            return named
        rest = {"type": "object", "additionalProperties": others, **own} if named else schema
        return [*named, OperationInput(location, name, rest, is_required and not named, "keys")]
    return [OperationInput(location, name, schema, is_required, style)]


def _read_style(parameter: JsonObject) -> str:
    style = text_of(parameter.get("style", "form"))
    if style in ("label", "matrix"):
        return style
    if style == "deepObject":
        return "brackets"
    return "repeat" if parameter.get("explode", style == "form") else _STYLES.get(style, "repeat")


def _add_body(
    inputs: OperationInputs, merger: Merger, body: JsonObject, content: JsonObject
) -> None:
    if not content:
        return
    media_type = min(content, key=lambda media: (_classify(media)[0], len(media)))
    inputs.body_type, inputs.media_type = _classify(media_type)[1], media_type
    if not inputs.body_type:
        raise Unimportable(f"Its body is {media_type[:100]}, and a tool sends JSON, forms or text")
    # Many documents leave `required` out of a body that is required, so only false counts.
    inputs.is_body_optional = text_of(body.get("required")).lower() == "false"
    media = object_of(content[media_type])
    merged = merger.merge(media.get("schema"))
    if BROKEN in merged:
        raise Unimportable(merged[BROKEN])
    # ReadMe's documents wrap a body that is no object in a field of this name.
    if object_of(merged.get("properties")).keys() == {"RAW_BODY"}:
        merged = merger.merge(merged["properties"]["RAW_BODY"])
    example = object_of(find_example(media)) or object_of(find_example(merged))
    folded = merger.fold(merged) if inputs.body_type != "raw" else None
    if folded and (fields := list_fields(merger, {**folded, "example": example})):
        for name, child, is_required in fields:
            encoding = object_of(object_of(media.get("encoding")).get(name))
            style, part_type = _read_style(encoding), text_of(encoding.get("contentType"))
            inputs.items.append(OperationInput("field", name, child, is_required, style, part_type))
        if other_fields_of(folded) is not None:
            inputs.open_body = OperationInput("body", "body", folded, not inputs.is_body_optional)
        return
    is_required = is_on(body.get("required"))
    if inputs.body_type == "raw":
        merged = {"type": "string"}
    elif not merged or (folded and merged.get("additionalProperties") is False):
        if merged or not (is_required or example):
            # An API may still want its `{}`, but an empty form is no body at all.
            inputs.body_type = "json" if inputs.body_type == "json" else "none"
            return
        merged = folded = {"type": "object"}
    elif inputs.body_type != "json" and not folded:
        raise Unimportable("Its form has no named fields")
    about = text_of(merged.get("description") or body.get("description")) or "The request's body"
    # Documents made from Postman collections have nothing else to say what a body holds.
    if example:
        about = f"{about.rstrip('. ')}, such as {json_text(example)}"
    schema = {**merged, "description": about}
    is_required = is_required or not (folded or inputs.is_body_optional)
    inputs.items.append(OperationInput("body", "body", schema, is_required))


def _classify(media_type: str) -> tuple[int, str]:
    """How much a media type is preferred, lowest first, and the `bodyType` that sends it."""
    media = media_type.partition(";")[0].strip().lower()
    if media.endswith(("/json", "+json")):
        return 0 if media == JSON_TYPE else 1, "json"
    known = {FORM_TYPE: (2, "form"), "*/*": (3, "json"), _MULTIPART: (4, "multipart")}
    return {**known, "text/plain": (5, "raw")}.get(media, (6, ""))
