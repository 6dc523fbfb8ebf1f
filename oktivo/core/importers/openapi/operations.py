"""An OpenAPI document's operations as tools. Each one offered can be saved as it is."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import get_args

from oktivo.core.api_model import without
from oktivo.core.checks import parse_tool
from oktivo.core.errors import Invalid, as_field_error
from oktivo.core.http import Method
from oktivo.core.importers.names import Names, snake_case
from oktivo.core.importers.openapi.document import (
    Unimportable,
    list_of,
    object_of,
    prose_of,
    read_document,
    resolve,
    text_of,
)
from oktivo.core.importers.openapi.inputs import OperationInput, read_inputs
from oktivo.core.importers.openapi.parameters import place_inputs
from oktivo.core.importers.openapi.references import Merger
from oktivo.core.importers.openapi.security import Security, list_requirements, read_security
from oktivo.core.importers.openapi.servers import admit_server, find_base_url
from oktivo.core.jsonvalue import JsonObject, dump_json
from oktivo.core.limits import MAX_DOCUMENT_BYTES
from oktivo.core.origins import origin_of, split_url

_METHODS = (*get_args(Method), "HEAD", "OPTIONS", "TRACE", "QUERY")
_MOST_OPERATIONS = 5000
_LONGEST_DESCRIPTION = 1000
_BYTES_PER_TOKEN = 4
_STEPS_ALLOWED = 500_000
# These fields are cut and cleaned here, so they never cause a tool to be refused.
_PROSE = frozenset({"toolName", "toolDescription", "displayName"})
_PLAIN_SEGMENT = re.compile(r"/[A-Za-z0-9_-]{1,50}(?=/|\Z)")


@dataclass(frozen=True, slots=True)
class ConvertedOperation:
    operation: str
    tool: JsonObject
    tags: list[str]
    warnings: list[str]
    # Roughly what the tool's definition costs a model on every turn.
    tokens: int


@dataclass(frozen=True, slots=True)
class OpenApiImport:
    title: str
    base_url: str
    operations: list[ConvertedOperation]
    # {operation, reason}
    skipped: list[dict[str, str]]
    # {name, origins, auth}, with no secret values.
    connection: JsonObject | None


@dataclass(frozen=True, slots=True)
class _PathOperation:
    method: str
    path: str
    # The operation, its path item and the document.
    levels: list[JsonObject]
    base_url: str

    @property
    def label(self) -> str:
        return f"{self.method} {self.path}"


def import_openapi(
    document: bytes | str | JsonObject,
    *,
    base_url: str = "",
    source_url: str = "",
    check_url: Callable[[str], object] = split_url,
) -> OpenApiImport:
    """`base_url` replaces the servers, and `check_url` raises `ValueError` for one that is barred.

    Raises `Invalid` about `document` or `baseUrl`, or else `TooLarge`.
    """
    data = dump_json(document) if isinstance(document, dict) else document
    base_url = _check_base_url(base_url, check_url)
    root = read_document(data)
    skipped: list[dict[str, str]] = []
    routes = list(_list_routes(root, base_url, source_url, skipped))
    base_url = next(filter(None, (route.base_url for route in routes)), "")
    if routes and not base_url:
        problem = "The document names no full server address: enter the API's base URL"
        raise Invalid.about("baseUrl", f"{problem}, such as https://api.example.com/v1")
    security = read_security(root, [route.levels[0] for route in routes], base_url)
    merger, names, operations = Merger(root), Names(), []
    # Shared schemas are written out in each tool, so a small document could yield a vast result.
    room = MAX_DOCUMENT_BYTES // _BYTES_PER_TOKEN
    checked: dict[bytes, int] = {}
    admit = cache(partial(admit_server, check_url=check_url))
    for route in routes:
        try:
            if room < 0 or merger.steps > _STEPS_ALLOWED + len(data) // 4:
                raise Unimportable("The schemas before it expand too far: split the document")
            server = admit(route.base_url)
            operations.append(_convert(route, merger, security, names, server, checked))
            room -= operations[-1].tokens
        except (Unimportable, Invalid) as error:
            skipped.append({"operation": route.label, "reason": str(error)})
    title = prose_of(object_of(root.get("info")).get("title"), 100) or "Imported API"
    base_urls = dict.fromkeys(each.tool["baseUrl"] for each in operations)
    origins = list(dict.fromkeys(map(origin_of, base_urls)))
    connection = {"name": title, "origins": origins, "auth": security.auth}
    has_connection = security.auth and origins
    base_url = next(iter(base_urls), base_url)
    return OpenApiImport(
        title, base_url, operations, skipped, connection if has_connection else None
    )


def _check_base_url(url: str, check_url: Callable[[str], object]) -> str:
    if not url.strip():
        return ""
    with as_field_error("baseUrl"):
        origin, rest = split_url(url)
        check_url(origin)
        if re.search(r"[?#{]", rest):
            raise ValueError("Enter the base URL without a query, a fragment or variables")
    return origin + rest.rstrip("/")


def _list_routes(
    root: JsonObject, chosen: str, source_url: str, skipped: list[dict[str, str]]
) -> Iterator[_PathOperation]:
    count, usual = 0, find_base_url([root], chosen, source_url)
    for path, written in root["paths"].items():
        try:
            item = {} if path.startswith("x-") else resolve(root, written)
        except Unimportable as error:
            skipped.append({"operation": path, "reason": str(error)})
            continue
        for key, operation in item.items():
            if key.upper() in _METHODS and isinstance(operation, dict):
                if (count := count + 1) > _MOST_OPERATIONS:
                    problem = f"It has over {_MOST_OPERATIONS:,} operations: split it"
                    raise Invalid.about("document", problem)
                levels = [operation, item, root]
                has_own = "servers" in operation or "servers" in item or "schemes" in operation
                base_url = find_base_url(levels, chosen, source_url) if has_own else usual
                yield _PathOperation(key.upper(), path, levels, base_url)


def _convert(
    route: _PathOperation,
    merger: Merger,
    security: Security,
    names: Names,
    base_url: str,
    checked: dict[bytes, int],
) -> ConvertedOperation:
    if route.method not in get_args(Method):
        raise Unimportable("A tool's method is GET, POST, PUT, PATCH or DELETE")
    operation, _, root = route.levels
    inputs = read_inputs(merger, route.path, route.levels)
    requirements = list_requirements(root, operation)
    extra_keys = security.list_extra_keys(requirements)
    inputs.items = [each for each in inputs.items if (each.location, each.name) not in extra_keys]
    inputs.items += [OperationInput(location, name, {}, True) for location, name in extra_keys]
    fields, warnings = place_inputs(merger, security, inputs, route.method)
    warnings += security.list_warnings(requirements)
    if base_url != route.base_url:
        warnings.insert(0, "The document's server is plain http, so the tool uses https instead")
    if operation.get("deprecated") is True:
        warnings.insert(0, "The API marks this operation as deprecated")
    tool = {
        "toolName": names.claim(_name(route)),
        "toolDescription": _describe(route),
        "displayName": prose_of(operation.get("summary"), 80).removesuffix("."),
        "method": route.method,
        "baseUrl": base_url,
        **fields,
    }
    words = dump_json([tool["toolName"], tool["toolDescription"]])
    tokens = (len(words) + _check(tool, checked)) // _BYTES_PER_TOKEN
    tags = [prose_of(tag, 80) for tag in list_of(operation.get("tags"))[:20]]
    return ConvertedOperation(route.label, tool, tags, warnings, tokens)


def _check(tool: JsonObject, checked: dict[bytes, int]) -> int:
    """Returns the size of the schema to store. Raises `Invalid` if the tool can't be saved.

    This is most of an import's cost, and large documents repeat a few structures. So tools that
    differ only in descriptions and in their path's plain words share one check.
    """
    path, mark, query = tool["path"].partition("?")
    route = _PLAIN_SEGMENT.sub(lambda found: "/".ljust(len(found[0]), "a"), path) + mark + query
    structure = dump_json({**without(tool, _PROSE), "path": route})
    if structure not in checked:
        checked[structure] = len(dump_json(parse_tool(tool).parameter_schema))
    return checked[structure]


def _name(route: _PathOperation) -> str:
    # FastAPI adds the path and the method to a function's name.
    suffix = re.sub(r"\W", "_", f"{route.path}_{route.method.lower()}")
    name = snake_case(text_of(route.levels[0].get("operationId")).removesuffix(suffix), "call")
    return snake_case(route.label, "call") if name == "call" else name


def _describe(route: _PathOperation) -> str:
    operation, item, _ = route.levels
    summary, details = (
        prose_of(operation.get(key), _LONGEST_DESCRIPTION) for key in ("summary", "description")
    )
    summary = summary.removesuffix(".")
    if summary and details and not details.lower().startswith(summary.lower()):
        details = f"{summary}. {details}"
    fallback = item.get("summary") or item.get("description")
    return prose_of(details or summary or fallback, _LONGEST_DESCRIPTION) or prose_of(
        route.label, 200
    )
