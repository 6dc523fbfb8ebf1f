"""Whether a tool can be saved, and what its author should be warned of."""

from collections.abc import Collection

from oktivo.core.caller import CALLER_NUMBER
from oktivo.core.credential_detection import credentials_in_body, refuse_literal_credentials
from oktivo.core.errors import Invalid, as_field_error
from oktivo.core.expressions import refuse_quoted_placeholders
from oktivo.core.formats import provider_warnings
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.placeholder_typos import (
    list_stray_warnings,
    refuse_misspelt_placeholders,
    refuse_unknown_filters,
)
from oktivo.core.placeholders import PLACEHOLDER, Placeholder
from oktivo.core.read_back import ReadBackLine
from oktivo.core.replies import ReplyShaper
from oktivo.core.request import FixedParams, RequestTemplate
from oktivo.core.rules import RuleSet
from oktivo.core.schema import repair_schema, undescribed_parameters
from oktivo.core.spec import LONGEST_WAIT_MS, ToolSpec
from oktivo.core.typed_arguments import check_types


def parse_tool(fields: JsonObject) -> ToolSpec:
    """The spec to store, from a tool's fields without its credentials. Raises `Invalid`."""
    spec = ToolSpec.parse(fields)
    if spec.mcp and not spec.traits.is_from_server:
        raise Invalid.about("mcp", "Only a tool of the kind mcp has this")
    if spec.connection_slot and (spec.traits.is_from_server or not spec.traits.has_endpoint):
        raise Invalid.about("connectionSlot", "Only a tool with an endpoint of its own has a slot")
    if spec.sends and not spec.has_request:
        raise Invalid.missing("baseUrl")
    if spec.timeout_ms > LONGEST_WAIT_MS and not spec.answers_early:
        problem = "Over 30 seconds is only for a tool that carries on in the background"
        raise Invalid.about("timeoutMs", f"{problem} (answerAfterMs)")
    schema = repair_schema(spec.parameter_schema, strict=spec.strict)
    spec = spec.model_copy(update={"parameter_schema": schema})
    # A server's schema isn't its user's to fix, and its x-type may mean something else.
    if not spec.mcp:
        check_types(schema)
    _check_names(spec)
    placeholders_of(spec)
    refuse_misspelt_placeholders(spec)
    _check_expressions(spec)
    said_placeholders(spec)
    refuse_literal_credentials(spec)
    return spec


def placeholders_of(spec: ToolSpec) -> tuple[Placeholder, ...]:
    if spec.has_request:
        return RequestTemplate(spec).placeholders
    return tuple(each for found in FixedParams(spec).placeholders.values() for each in found)


def secrets_used_by(spec: ToolSpec) -> frozenset[str]:
    """The named secrets that the tool's calls can't be sent without."""
    placeholders = placeholders_of(spec) if spec.sends else ()
    return frozenset(each.path[0] for each in placeholders if each.source == "secrets")


def said_placeholders(spec: ToolSpec) -> tuple[Placeholder, ...]:
    return ReadBackLine(spec).placeholders if spec.read_back else ()


def list_warnings(spec: ToolSpec, secret_names: Collection[str] = ()) -> list[str]:
    warnings = [
        f"{name} has no description, so the model must guess what it is"
        for name in undescribed_parameters(spec.parameter_schema)
    ]
    warnings += [
        f"{placeholder} isn't one of this tool's secrets: add it in auth"
        for placeholder in placeholders_of(spec)
        if placeholder.source == "secrets" and placeholder.path[0] not in secret_names
        if not spec.connection_slot
    ]
    warnings += [
        f"{name} looks like a credential: as a named secret in auth, it would be encrypted"
        for name, _ in credentials_in_body(spec)
    ]
    warnings += list_stray_warnings(spec)
    sent = {each.name for each in placeholders_of(spec)} | {CALLER_NUMBER}
    said = (each.name for each in said_placeholders(spec) if each.source == "variable")
    warnings += [
        f"{{{{{name}}}}} in the read-back isn't a parameter: "
        "calls fail unless a variable has that name"
        for name in dict.fromkeys(said)
        if name not in sent
    ]
    if spec.has_request:
        warnings += [
            f"{name} is never sent: no placeholder uses it"
            for name in RequestTemplate(spec).unsent_parameters
        ]
    if spec.body_template.strip() and (spec.body_type == "none" or not spec.traits.has_own_body):
        warnings.append("bodyTemplate is never sent: it needs the kind request and a bodyType")
    # A POST that only reads has a body. A POST without one was probably a GET until this edit.
    may_only_read = spec.method == "GET" or (spec.method == "POST" and spec.body_type != "none")
    if spec.effect == "read" and not may_only_read:
        warnings.append(f"This {spec.method} is marked as a read, so repeats will be sent again")
    warnings += [
        "Every call sends the same Idempotency-Key, so the endpoint may ignore all but the first: "
        "remove the header, and each write gets its own"
        for row in spec.headers
        if row.enabled and row.key.lower() == "idempotency-key" and "{{" not in row.value
    ]
    if spec.max_retries and not spec.retry_on_failure:
        warnings.append("maxRetries has no effect until retryOnFailure is on")
    return warnings + provider_warnings(spec)


def missing_variables(spec: ToolSpec, variables: Collection[str]) -> list[str]:
    """The variables that a tool needs and an agent lacks."""
    judged = (
        *RuleSet("requires", spec.requires, spec).placeholders,
        *ReplyShaper(spec).placeholders,
    )
    # Expressions never take the caller's number from the agent.
    judged = tuple(each for each in judged if each.name != CALLER_NUMBER)
    used = (*placeholders_of(spec), *said_placeholders(spec), *judged)
    needed = (each.path[0] for each in used if each.source == "variable")
    return [name for name in dict.fromkeys(needed) if name not in variables]


def _check_expressions(spec: ToolSpec) -> None:
    for field, expressions in (
        ("responseFields", spec.response_fields.values()),
        ("saveFields", spec.save_fields.values()),
        ("failWhen", [spec.fail_when]),
    ):
        with as_field_error(field):
            for expression in expressions:
                refuse_quoted_placeholders(expression)
                refuse_unknown_filters(field, expression)
    RuleSet("requires", spec.requires, spec)
    ReplyShaper(spec)
    if spec.reply_requires and spec.effect != "read":
        problem = "Only a tool that just looks things up can have these: a change is made by then"
        raise Invalid.about("replyRequires", problem)


def _check_names(spec: ToolSpec) -> None:
    for name in spec.fixed_params:
        if name in spec.parameters:
            raise Invalid.about("fixedParams", f"{name} is a parameter too: keep one of the two")
    for name in spec.send_null:
        if name not in spec.parameters and name not in spec.fixed_params:
            raise Invalid.about("sendNull", f"{name} isn't one of the parameters")
    for name in spec.required_fields:
        if name not in spec.response_fields:
            raise Invalid.about("requiredFields", f"{name} isn't one of responseFields")
    for name in spec.save_fields:
        if "." in name or not PLACEHOLDER.fullmatch("{{saved." + name + "}}"):
            raise Invalid.about("saveFields", f'Name "{name}" with letters, digits and underscores')
