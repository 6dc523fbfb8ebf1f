"""Checks an edit against a tool's logged calls. It sends nothing, and fills in no secret.

A log row keeps a call's arguments but not its server values, so the request is built twice, as the
tool stands and as edited, with the same stand-in for each: `~user.id~`, `~secrets.key~`.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Literal

from agents_app.selectors import list_agent_names
from logs_app.entries import Scrubber
from logs_app.models import CallLog
from logs_app.selectors import list_logs
from oktivo.accounts.access import Actor
from oktivo.core.agent import AgentSpec
from oktivo.core.api_model import ApiModel
from oktivo.core.arguments import ArgumentChecker
from oktivo.core.auth import authorize
from oktivo.core.checks import said_placeholders
from oktivo.core.content import Content, read_content
from oktivo.core.credential_detection import looks_secret
from oktivo.core.expressions import Picker
from oktivo.core.http import PreparedRequest, Reply
from oktivo.core.interpreter import Bindings
from oktivo.core.jsonvalue import Json, JsonObject, json_text, put_at
from oktivo.core.mcp.results import read_result
from oktivo.core.placeholders import Placeholder, StandIn, Values
from oktivo.core.redaction import MASK, Redactor
from oktivo.core.results import CallFailure
from oktivo.core.rules import RuleSet
from oktivo.core.sensitive import Sensitive
from oktivo.core.spec import SLOT_ORIGIN, ToolSpec
from oktivo.core.truncation import is_cut
from tools_app.credentials import open_credential
from tools_app.models import Tool
from tools_app.runtime import CompiledTool
from tools_app.validation import ToolPlan

_CALLS_CHECKED = 100
_NO_AGENT = AgentSpec(name="Test")

Verdict = Literal["refused", "changed", "missingFields", "unjudged"]
Findings = Iterator[tuple[Verdict, JsonObject]]


class Finding(ApiModel):
    log_id: str
    agent_name: str
    created_at: datetime


class Explained(Finding):
    reason: str


class ChangedRequest(Finding):
    """A side is null when nothing is sent: the call is refused, or the tool is a mock."""

    before: JsonObject | None
    after: JsonObject | None


class MissingFields(Finding):
    fields: list[str]
    # Whether one of them is required, so that the call would fail.
    fails: bool


class EditReport(ApiModel):
    """A call may be in several lists. `unaffected` counts those that are in none."""

    checked: int
    unaffected: int
    credential_changed: bool
    refused: list[Explained] = []
    changed: list[ChangedRequest] = []
    missing_fields: list[MissingFields] = []
    unjudged: list[Explained] = []


def check_edit(actor: Actor, tool: Tool, plan: ToolPlan) -> EditReport:
    """Judges `plan` by the tool's last calls, of those that the actor can see."""
    logs = list(list_logs(actor).filter(tool_id=tool.id).order_by("-id")[:_CALLS_CHECKED])
    agents = list_agent_names(actor).filter(id__in={log.agent_id for log in logs}).only("fields")
    specs = {agent.id: agent.spec for agent in agents}
    old = CompiledTool(tool.spec, credential=open_credential(tool))
    replay = _Replay(old, CompiledTool(plan.spec, credential=plan.credential))
    found: dict[str, list[JsonObject]] = {}
    unaffected = 0
    for log in logs:
        call = {"logId": log.id, "agentName": log.agent_name, "createdAt": log.created_at}
        # A call has one entry in each list at most.
        findings = dict(replay.judge(log, specs.get(log.agent_id, _NO_AGENT)))
        unaffected += not findings
        for verdict, finding in findings.items():
            found.setdefault(verdict, []).append({**call, **finding})
    counts = {"checked": len(logs), "unaffected": unaffected}
    has_new_slot = tool.spec.connection_slot != plan.spec.connection_slot
    is_changed = has_new_slot or old.auth != replay.new.auth
    return EditReport.model_validate({**counts, "credentialChanged": is_changed, **found})


class _Replay:
    def __init__(self, old: CompiledTool, new: CompiledTool) -> None:
        self.old, self.new = old, new
        names = {*old.spec.sensitive_params, *new.spec.sensitive_params}
        self._sensitive = Sensitive(names)
        self._stand_ins = _make_stand_ins({*old.placeholders, *new.placeholders})
        self._needed_before, self._needed = (
            (*tool.placeholders, *said_placeholders(tool.spec)) for tool in (old, new)
        )
        fixed = [old.spec.fixed_params, new.spec.fixed_params]
        hidden = {
            name for each in fixed for name, value in each.items() if looks_secret(name, value)
        }
        self._redactor = old.redactor | new.redactor | Sensitive(hidden | names).redactor(fixed)
        self._checkers: dict[tuple[CompiledTool, frozenset[str]], ArgumentChecker] = {}
        picked_before = set(_list_picks(old.spec))
        self._picks = [pick for pick in _list_picks(new.spec) if pick not in picked_before]
        self._fail_when = "" if new.spec.fail_when == old.spec.fail_when else new.spec.fail_when
        self._new_rules = [
            RuleSet("requires", [rule], new.spec)
            for rule in new.spec.requires
            if rule not in old.spec.requires
        ]

    def judge(self, log: CallLog, agent: AgentSpec) -> Findings:
        if self.old.spec.is_active and not self.new.spec.is_active:
            yield _because("refused", "The tool would be switched off")
        elif log.detail.get("bodiesOmitted"):
            yield _because("unjudged", "Its arguments and reply weren't logged: logBodies was off")
        else:
            yield from self._judge_reply(log)
            yield from self._judge_request(log, agent)

    def _judge_request(self, log: CallLog, agent: AgentSpec) -> Findings:
        arguments, was_refused = log.detail.get("arguments"), log.error == "invalid_arguments"
        if is_cut(arguments):
            yield _because("unjudged", "Its arguments were too long to be logged whole")
            return
        if not isinstance(arguments, dict):
            if not was_refused:
                yield _because("unjudged", "Its arguments weren't logged")
            return
        masked = frozenset(name for name, value in arguments.items() if MASK in json_text(value))
        if unsure := sorted(name for name in masked if self._has_new_rules(name)):
            yield _because("unjudged", f"The log masks {', '.join(unsure)}, whose rules change")
        scrub = Scrubber(self._redactor | self._sensitive.redactor(arguments))
        try:
            after = self._build(self.new, arguments, masked, log, agent)
        except CallFailure as failure:
            if not was_refused:
                yield _because("refused", scrub.line(failure.detail))
            return
        try:
            before = self._build(self.old, arguments, masked, log, agent)
        except CallFailure:
            before = None
        if before != after:
            yield "changed", {"before": _show(before, scrub), "after": _show(after, scrub)}
        yield from self._judge_rules(log, arguments, masked, agent)
        yield from self._judge_new_values(log, agent.variables)

    def _judge_rules(
        self, log: CallLog, arguments: JsonObject, masked: frozenset[str], agent: AgentSpec
    ) -> Findings:
        if log.source == "test" or log.outcome == "failed":
            return
        old, new = self.old.spec, self.new.spec
        if not set(new.reply_requires) <= set(old.reply_requires):
            yield _because("unjudged", "The log doesn't say whether its reply would meet the rules")
        if new.max_calls_per_caller not in (None, old.max_calls_per_caller):
            yield _because("unjudged", "It may have been over the new limit for its caller")
        if not self._new_rules:
            return
        region = agent.region(log.created_at)
        checked = self._checkers[self.new, masked].check(arguments, region=region)
        bindings = Bindings({"argument": checked, "region": region}, region)
        for rules in self._new_rules:
            unknown = [
                p for p in rules.placeholders if p.source != "argument" or p.path[0] in masked
            ]
            if unknown:
                yield _because("unjudged", f"The log doesn't say what {unknown[0]} was")
            elif unmet := rules.judge(bindings):
                yield _because("refused", unmet.detail)

    def _judge_new_values(self, log: CallLog, variables: Collection[str]) -> Findings:
        for each in self._needed:
            if each in self._needed_before and each.source != "secrets":
                continue
            if each.source == "secrets":
                if self.new.spec.uses_slot:
                    if each not in self.old.placeholders or not self.old.spec.uses_slot:
                        yield _because("unjudged", f"Its agent's connection must have {each}")
                elif self.new.template and each.path[0] not in self.new.auth.secrets:
                    yield _because("refused", f"The credential {each} is missing")
            elif each.source == "conversation" and not log.conversation_id:
                yield _because("refused", f"{each} has no value in this call")
            elif each.source in ("user", "saved") or (
                each.source == "variable" and each.path[0] not in variables
            ):
                yield _because("unjudged", f"The log doesn't say whether it had {each}")

    def _judge_reply(self, log: CallLog) -> Findings:
        if not (self._picks or self._fail_when) or not self.new.spec.sends:
            return
        response = log.detail.get("response")
        if response is None or not 200 <= (response["status"] or 0) < 300:
            if log.outcome == "succeeded":
                yield _because("unjudged", "It has no reply from the endpoint to pick fields from")
            return
        if is_cut(response["body"]):
            yield _because("unjudged", "Its reply was too long to be logged whole")
            return
        with suppress(CallFailure):  # An MCP server's refusal never reaches the tool's rules.
            yield from self._judge_content(log, _unwrap(self.new.spec, response))

    def _judge_content(self, log: CallLog, content: Content) -> Findings:
        spec, body = self.new.spec, content.value
        if spec.response_fields and not (content.is_json or content.is_empty):
            if log.outcome == "succeeded":
                yield "missingFields", {"fields": list(spec.response_fields), "fails": True}
            return
        masked = set(_list_masked_keys(body))
        fail_when = Picker(spec.fail_when, spec) if spec.fail_when else None
        if fail_when and fail_when.needs_bindings:
            if self._fail_when:
                yield _because("unjudged", "The log lacks the values that failWhen reads")
        elif any(key in self._fail_when for key in masked):
            yield _because("unjudged", "The log masks a part of its reply that failWhen reads")
        elif fail_when and fail_when.pick(body):
            if self._fail_when and log.outcome == "succeeded":
                yield _because("refused", "Its reply would match failWhen")
            return
        missing = {}
        for name, expression, is_required in self._picks:
            if (picker := Picker(expression, spec)).needs_bindings:
                yield _because("unjudged", f"The log lacks the values that {name} reads")
                continue
            if picker.pick(body) is not None:
                continue
            if any(key in expression for key in masked):
                yield _because("unjudged", f"The log masks the part of its reply that {name} reads")
            else:
                missing[name] = is_required
        if missing:
            yield "missingFields", {"fields": list(missing), "fails": any(missing.values())}

    def _has_new_rules(self, name: str) -> bool:
        old, new = (
            (tool.spec.parameters.get(name), tool.spec.parameter_schema.get("$defs"))
            for tool in (self.old, self.new)
        )
        return new[0] is not None and old != new

    def _build(
        self,
        tool: CompiledTool,
        arguments: JsonObject,
        masked: frozenset[str],
        log: CallLog,
        agent: AgentSpec,
    ) -> PreparedRequest | None:
        if (tool, masked) not in self._checkers:
            self._checkers[tool, masked] = ArgumentChecker(_accept_anything_for(tool.spec, masked))
        # "Future" is judged from when the call was made.
        region = agent.region(log.created_at)
        checked = self._checkers[tool, masked].check(arguments, region=region)
        if tool.template is None:
            return None
        values: Values = {
            **self._stand_ins,
            "argument": self._sensitive.mask(checked),
            "region": region,
        }
        return authorize(tool.template.build(values, log.call_id), tool.auth, masked=True)


def _because(verdict: Verdict, reason: str) -> tuple[Verdict, JsonObject]:
    return verdict, {"reason": reason}


def _unwrap(spec: ToolSpec, response: JsonObject) -> Content:
    """The part of a logged reply that the tool's rules read. Raises `CallFailure`."""
    body = response["body"]
    if spec.traits.result_key and isinstance(body, dict):
        return Content(spec.traits.result_in(body), True)
    # Older logs hold XML as text.
    content = (
        read_content(Reply(200, body.encode())) if isinstance(body, str) else Content(body, True)
    )
    return read_result(response["status"], content, Redactor()) if spec.mcp else content


def _make_stand_ins(placeholders: Collection[Placeholder]) -> Values:
    values: Values = {}
    for each in sorted(placeholders, key=lambda each: each.name):
        if each.source not in ("argument", "fixed"):
            put_at(values, (each.source, *each.path), StandIn(f"~{each.name}~"))
    return values


def _accept_anything_for(spec: ToolSpec, names: Collection[str]) -> ToolSpec:
    """Relaxes the schema for masked arguments: a mask is no valid date, though its value was."""
    parameters: JsonObject = {
        name: {} if name in names else rules for name, rules in spec.parameters.items()
    }
    schema = {**spec.parameter_schema, "properties": parameters}
    return spec.model_copy(update={"parameter_schema": schema})


def _list_picks(spec: ToolSpec) -> list[tuple[str, str, bool]]:
    """Each reply field's name, its expression, and whether it is required."""
    return [
        *(
            (name, path, name in spec.required_fields)
            for name, path in spec.response_fields.items()
        ),
        *((f"saved.{name}", path, False) for name, path in spec.save_fields.items()),
    ]


def _list_masked_keys(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (key for key, item in value.items() if item == MASK)
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _list_masked_keys(item)


def _show(request: PreparedRequest | None, scrub: Scrubber) -> JsonObject | None:
    if request is None:
        return None
    url = request.url.replace(SLOT_ORIGIN, "~slot~", 1)
    return scrub.request(request.method, url, request.headers, request.body)
