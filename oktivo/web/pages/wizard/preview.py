"""What a draft would send, and what the model would be told, however unfinished it is."""

from contextlib import suppress
from dataclasses import replace

from agents_app.selectors import list_agent_names
from oktivo.accounts.access import Actor
from oktivo.connections.selectors import list_connections
from oktivo.core.api_model import without
from oktivo.core.auth import Auth, authorize
from oktivo.core.checks import list_warnings, parse_tool
from oktivo.core.errors import Invalid
from oktivo.core.importers import Sample, sample_values
from oktivo.core.jsonvalue import Json, JsonObject, as_text, json_text, parse_json, put_at
from oktivo.core.placeholders import StandIn, Values
from oktivo.core.redaction import MASK
from oktivo.core.request import RequestTemplate
from oktivo.core.results import CallFailure
from oktivo.core.spec import SLOT_ORIGIN, ToolSpec
from oktivo.core.speech import TYPES
from oktivo.core.typed_arguments import with_types_in_words
from oktivo.web.pages.labels import reword
from oktivo.web.pages.wizard.credentials import public_auth
from oktivo.web.pages.wizard.parameters import list_undeclared, parameters_of
from oktivo.web.pages.wizard.read_back import preview_line
from oktivo.web.pages.wizard.test_form import read_argument
from tools_app.drafts import ToolDraft

_NOT_OF_THE_SPEC = frozenset({"auth", "connectionId", "agentId", "customerUID", "openToAll"})
_SERVER_VALUES = ("user.id", "user.name", "user.email", "conversation.id", "now")
_EXAMPLES = {"integer": 1, "number": 1.5, "boolean": True}
_MOST_OFFERED = 60


def preview_draft(actor: Actor, draft: ToolDraft) -> JsonObject:
    fields = draft.to_fields()
    so_far = {
        **without(fields, _NOT_OF_THE_SPEC),
        "toolName": fields["toolName"] or "your_tool",
        "toolDescription": fields["toolDescription"].strip() or "…",
        "mock": fields["mock"] or not (fields["baseUrl"] or fields["connectionSlot"]),
        "strict": False,
    }
    try:
        spec = parse_tool(so_far).model_copy(update={"strict": fields["strict"]})
    except Invalid as refusal:
        return {"problem": reword(next(iter(refusal.errors.values()), [refusal.message])[0])}
    connection_id = fields["connectionId"]
    connection = list_connections(actor).filter(id=connection_id).first() if connection_id else None
    auth = connection.public_auth if connection else public_auth(replace(draft, fields=fields))
    warnings = list_warnings(spec, auth.get("secretNames", ()))
    preview = {
        "definition": {
            "name": spec.tool_name,
            "description": spec.tool_description,
            "parameters": with_types_in_words(spec).parameter_schema,
        },
        "warnings": [reword(each) for each in warnings],
    }
    if spec.read_back:
        preview["read_back"] = preview_line(actor, draft, spec)
    if spec.has_request and spec.sends:
        with suppress(CallFailure):
            preview["request"] = _build_request(spec, auth, draft.test_values)
    return preview


def offer_variables(actor: Actor, draft: ToolDraft, step: str) -> JsonObject:
    values, known = draft.values, list_agent_variables(actor, draft)
    secrets = [f"secrets.{name}" for name in public_auth(draft)["secretNames"]]
    offered = [*parameters_of(values), *known, *secrets][:_MOST_OFFERED]
    undeclared = [name for name in list_undeclared(values) if name not in known]
    samples = _list_samples(draft)
    if step == "endpoint":
        # Next declares the URL's new names, and the body's values have a step of their own.
        undeclared = []
        samples = [each for each in samples if each[0].label.startswith(("Path", "Query"))]
    return {
        "placeholders": ["{{" + name + "}}" for name in dict.fromkeys([*offered, *_SERVER_VALUES])],
        "undeclared": undeclared,
        "samples": samples,
    }


def list_agent_variables(actor: Actor, draft: ToolDraft) -> list[str]:
    """The variables of the chosen agents or, while there are none, of those on offer."""
    agents = list_agent_names(actor)
    if chosen := draft.chosen_agent_ids:
        agents = agents.filter(id__in=chosen)
    stored = agents.values_list("fields", flat=True)[:_MOST_OFFERED]
    return list(dict.fromkeys(name for fields in stored for name in fields["variables"]))


def show_request(method: str, url: str, headers: JsonObject, body: Json) -> JsonObject:
    if isinstance(body, str):
        with suppress(Invalid):
            body = json_text(parse_json(body), indent=2)
    head = [f"{method} {url}", *(f"{name}: {value}" for name, value in headers.items())]
    return {"head": "\n".join(head), "body": body}


def _list_samples(draft: ToolDraft) -> list[tuple[Sample, str]]:
    if not draft.traits.has_own_body or not isinstance(draft.values["fixedParams"], dict):
        return []
    # Credentials that were typed since the page was drawn must not come back as samples.
    samples = sample_values(draft.to_fields())[:_MOST_OFFERED]
    return [(sample, as_text(sample.value)) for sample in samples]


def _build_request(spec: ToolSpec, auth: JsonObject, entered: dict[str, str]) -> JsonObject:
    template = RequestTemplate(spec)
    values: Values = {"argument": {}}
    filtered = {each.name for each in template.placeholders if each.filters}
    for name, rules in spec.parameters.items():
        value = None
        if "x-type" in rules:
            # A time's offset, and what a filter gives, depend on the agent.
            if rules["x-type"] != "datetime" and name not in filtered:
                value = TYPES[rules["x-type"]].example
        elif name not in spec.sensitive_params:
            with suppress(Invalid):
                value = read_argument(rules, entered.get(f"argument.{name}", ""))
        values["argument"][name] = _make_example(name, rules) if value is None else value
    for each in template.placeholders:
        if each.source != "fixed" and (each.source != "argument" or each.path[1:]):
            put_at(
                values,
                (each.source, *each.path),
                MASK if each.is_secret else StandIn(f"~{each.name}~"),
            )
    where = {name: auth[name] for name in ("type", "headerName", "queryName") if auth.get(name)}
    if where.get("type") == "api_key" and "queryName" not in where:
        where.setdefault("headerName", "X-API-Key")
    request = template.build(values, "~call_id~")
    request = authorize(request, Auth.model_construct(**where), masked=True)
    body = request.body.decode() if request.body else None
    url = request.url.replace(SLOT_ORIGIN, f"~{spec.connection_slot}~", 1)
    return show_request(request.method, url, dict(request.headers), body)


def _make_example(name: str, rules: Json) -> Json:
    kind = as_text(rules.get("type", "")) if isinstance(rules, dict) else ""
    if kind == "array":
        return [_make_example(name, rules["items"])]
    if kind == "object" and rules.get("properties"):
        return {key: _make_example(key, each) for key, each in rules["properties"].items()}
    return _EXAMPLES.get(kind, StandIn(f"~{name}~"))
