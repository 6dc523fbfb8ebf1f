"""A tool as an MCP server lists it, turned into a tool's fields or the reason that it can't be."""

from oktivo.core.checks import parse_tool
from oktivo.core.errors import Invalid
from oktivo.core.importers.names import Names, name_parameter, snake_case
from oktivo.core.jsonvalue import Json, JsonObject, depth_of
from oktivo.core.limits import MAX_JSON_DEPTH
from oktivo.core.schema import BRANCHES, SAYS_ITS_TYPE, branches_of, can_run_pattern, types_of
from oktivo.core.spec import Effect, ToolSpec

# A tool's name on its server, and the parts of its definition that we use.
Listing = dict[str, JsonObject]

_ANY_TYPE = ["string", "number", "boolean", "object", "array", "null"]
_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_NESTED = ("items", "additionalProperties", "propertyNames", "prefixItems", *BRANCHES)
_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_IN_HEADER = "x-mcp-header"


def read_listing(tools: list[Json]) -> Listing:
    """Checks each listed tool now, so that showing a long list later costs little."""
    return {
        tool["name"]: _read_offer(tool)
        for tool in tools
        if isinstance(tool, dict) and isinstance(tool.get("name"), str)
    }


def draft_tool(server_id: str, name: str, offer: JsonObject) -> ToolSpec:
    """The fields that picking the tool would give it, except its address. Raises `Invalid`."""
    written = offer["inputSchema"]
    if not isinstance(written, dict) or depth_of(written) > MAX_JSON_DEPTH - 4:
        raise Invalid("Its inputSchema isn't an object, or is nested too deeply")
    schema, names = _rename_parameters(_mend(written))
    fields = {
        "toolName": snake_case(name, "tool"),
        "toolDescription": offer["description"] or offer["title"] or name,
        "displayName": offer["title"],
        "parameterSchema": schema,
        "effect": offer["effect"],
        "kind": "mcp",
        "mcp": {
            "serverId": server_id,
            "name": name,
            "parameterNames": names,
            "headerParams": _find_header_params(written, ()),
        },
        # A mock needs no address, and there is none yet.
        "mock": True,
    }
    spec = parse_tool(fields)
    return spec.model_copy(update={"mock": False, "send_null": _required_nulls(spec)})


def _read_offer(tool: JsonObject) -> JsonObject:
    hints = tool["annotations"] if isinstance(tool.get("annotations"), dict) else {}
    # `idempotentHint` isn't trusted: were it wrong, a retry would book twice.
    effect: Effect = "read" if hints.get("readOnlyHint") is True else "write"
    offer = {
        "title": _prose(tool.get("title") or hints.get("title"), 200),
        "description": _prose(tool.get("description"), 10_000),
        "effect": effect,
        "inputSchema": tool.get("inputSchema") or {},
    }
    try:
        draft_tool("unsaved", tool["name"], offer)
    except Invalid as refusal:
        return {**offer, "problem": refusal.message.removeprefix("parameterSchema: ")}
    return {**offer, "problem": None}


def _prose(text: Json, longest: int) -> str:
    return text.replace("\0", "")[:longest].strip() if isinstance(text, str) else ""


def _mend(schema: Json) -> Json:
    """Spells out what the schema leaves unsaid. What is malformed is left for the checks."""
    if isinstance(schema, list):
        return [_mend(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: value for key, value in schema.items() if key != _IN_HEADER}
    if isinstance(schema.get("items"), list):  # a tuple, before draft 2020-12
        schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", {})
    for exclusive, inclusive in _BOUNDS.items():
        # Before draft 6, the exclusive keyword is a switch on the other.
        is_switch = isinstance(schema.get(exclusive), bool)
        if is_switch and schema.pop(exclusive) and inclusive in schema:
            schema[exclusive] = schema.pop(inclusive)
    if "pattern" in schema and not can_run_pattern(schema["pattern"]):
        del schema["pattern"]  # The server still checks it.
    properties, required = schema.get("properties"), schema.get("required")
    if isinstance(properties, dict):
        listed = required if isinstance(required, list) else []
        lacking = {
            name: True for name in listed if isinstance(name, str) and name not in properties
        }
        schema["properties"] = {k: _typed(v) for k, v in {**properties, **lacking}.items()}
    declared = schema.get("type")
    if "array" in (declared if isinstance(declared, list) else [declared]):
        schema.setdefault("items", {})
    for key, value in schema.items():
        if key in _NAMED and isinstance(value, dict):
            schema[key] = {name: _mend(child) for name, child in value.items()}
        elif key in _NESTED:
            schema[key] = _mend(value)
    return schema


def _typed(schema: Json) -> Json:
    schema = {} if schema is True else schema
    if not isinstance(schema, dict) or schema.keys() & SAYS_ITS_TYPE:
        return schema
    implied = "object" if "properties" in schema else "array" if "items" in schema else _ANY_TYPE
    return {**schema, "type": implied}


def _rename_parameters(schema: JsonObject) -> tuple[JsonObject, dict[str, str]]:
    """The schema under names that every model takes, and the server's name for each new one."""
    properties, required = schema.get("properties"), schema.get("required") or []
    if not isinstance(properties, dict) or not isinstance(required, list):
        return schema, {}
    names = Names(name for name in properties if name_parameter(name) == name)
    safe = {name: names.claim(name_parameter(name)) for name in properties if name not in names}
    renamed = {
        "properties": {safe.get(name, name): child for name, child in properties.items()},
        "required": [safe.get(str(name), name) for name in required],
    }
    return {**schema, **renamed}, {ours: theirs for theirs, ours in safe.items()}


def _find_header_params(schema: Json, path: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    match schema:
        case {"x-mcp-header": str(header)} if path:
            return {header: path}
        case {"properties": dict(properties)}:
            found = (_find_header_params(each, (*path, name)) for name, each in properties.items())
            return {header: place for some in found for header, place in some.items()}
    return {}


def _required_nulls(spec: ToolSpec) -> tuple[str, ...]:
    """The parameters whose null must be sent. Other nulls are left out of a call."""
    root = spec.parameter_schema
    return tuple(
        name
        for name, schema in spec.parameters.items()
        if name in root["required"]
        and any("null" in types_of(each) for each in (schema, *branches_of(schema, root)))
    )
