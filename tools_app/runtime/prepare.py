"""The steps before anything is sent: check the arguments, build the request, judge the rules."""

from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

from agents_app.conversations import ConversationState
from oktivo.connections.vault import open_user_credentials
from oktivo.core.caller import CALLER_NUMBER, find_caller
from oktivo.core.credential_detection import is_literal_credential
from oktivo.core.interpreter import Bindings
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.placeholders import Values
from oktivo.core.redaction import MASK
from oktivo.core.request import FixedParams
from oktivo.core.results import CallFailure, RuleNotMet
from oktivo.core.speech import Region
from oktivo.core.transfers import TRANSFER_TOOL
from tools_app.runtime.heavy_work import HEAVY_BYTES
from tools_app.runtime.run import START, Run
from tools_app.runtime.toolbox import CompiledTool

_NOTHING_STORED = ConversationState()


async def prepare(run: Run) -> None:
    """Fills in `run.prepared`. Raises `CallFailure`."""
    tool, call = run.tool, run.call
    if tool.fault:
        raise CallFailure(*tool.fault)
    agent = run.toolbox.agent
    stored = _NOTHING_STORED
    needs_bindings = tool.needs_bindings or bool(run.toolbox.rules)
    # A national number is read in the caller's country, if the agent has none.
    needs_number = tool.checker.reads_phones and not agent.country
    needs_state = tool.reads_conversation or needs_bindings or needs_number
    if needs_state and run.conversation_key and call.saved is None:
        stored = run.stored = await run.runtime.conversation(run.conversation_key)
    number = needs_number and call.variables.get(CALLER_NUMBER, stored.variables.get(CALLER_NUMBER))
    region = agent.region(run.created_at, number if isinstance(number, str) else "")
    run.size *= tool.checker.weight
    await run.compute(_check_arguments, run, region)
    run.prepared.values = _gather(run, stored)
    run.prepared.values["region"] = region
    if needs_bindings:
        _bind(run, stored, region)
    if tool.template:
        if tool.vault_names:
            run.prepared.values["user"] = {
                **run.user,
                "creds": await _open_vault(run, tool.template.origin),
            }
        _learn_secrets(run)
        run.prepared.request = await run.compute(
            tool.template.build, run.prepared.values, run.call_id
        )
        if tool.credential and not tool.auth.is_empty:
            origins = tool.credential.origins
            run.prepared.request = run.prepared.request._replace(allowed_origins=origins)


def judge_requires(run: Run) -> RuleNotMet | None:
    """The first unmet rule, of the agent's and then the tool's. None if there are no values yet."""
    agent_rules, own_rules = run.toolbox.rules, run.tool.rules
    if not (agent_rules or own_rules) or run.call.is_test or not run.prepared.values:
        return None
    name, bindings = run.tool.spec.tool_name, run.prepared.bindings
    # A caller who can't be verified must still reach a person. A start comes before any check.
    is_exempt = name == TRANSFER_TOOL or run.call.source == START
    unmet = None if is_exempt else agent_rules.judge(bindings, tool_name=name)
    return unmet or own_rules.judge(bindings)


def note_what_a_test_skips(run: Run) -> None:
    if run.toolbox.rules or run.tool.rules:
        run.notes.append("A test skips the rules that a real call requires")
    if run.tool.spec.max_calls_per_caller:
        run.notes.append("A test skips the limit for each caller")


def prepare_read_back(run: Run) -> None:
    """Fills in the tool's line, or notes why it won't be said. Raises `CallFailure`."""
    if run.tool.read_back is None:
        return
    if run.call.is_test:
        run.notes.append("A test skips the read-back")
    elif run.reads_back:
        run.prepared.read_back = run.redactor.text(run.tool.read_back.say(run.prepared.values))
    else:
        lacking = "turn" if run.call.conversation_id else "conversationId"
        run.notes.append(f"No {lacking}, so it needs approval in place of its read-back")


def masked_values(tool: CompiledTool, values: Values) -> Values:
    """The values with a mask in place of each that is secret or sensitive."""
    masked = dict(values)
    for source in ("argument", "variable", "saved", "user"):
        masked[source] = tool.sensitive.mask(values[source])
    masked["secrets"] = {p.path[0]: MASK for p in tool.placeholders if p.source == "secrets"}
    masked["user"] |= {"auth_token": MASK, "creds": dict.fromkeys(tool.vault_names, MASK)}
    return masked


def _check_arguments(run: Run, region: Region) -> None:
    checker, sent, is_large = run.tool.checker, run.call.arguments, run.size >= HEAVY_BYTES
    try:
        run.prepared.arguments = checker.check(
            sent, region=region, notes=run.notes, is_large=is_large
        )
    except CallFailure:
        if checker.has_types:
            # A resend must still match its first call, once the time that it booked has passed.
            with suppress(CallFailure):
                run.prepared.arguments = checker.check(
                    sent, region=region._replace(now=None), is_large=is_large
                )
        raise


def _gather(run: Run, stored: ConversationState) -> Values:
    call, agent = run.call, run.toolbox.agent
    # A call for someone else must not inherit the stored user's token.
    stored_id = stored.user.get("id")
    is_same_user = stored_id is None or call.user.get("id", stored_id) == stored_id
    user = {**stored.user, **call.user} if is_same_user else call.user
    values: Values = {
        "argument": run.prepared.arguments,
        "variable": {**agent.variables, **stored.variables, **call.variables},
        "user": user,
        "saved": stored.saved_for(user.get("id")) if call.saved is None else call.saved,
        "secrets": run.tool.auth.secrets,
        "conversation": {"id": call.conversation_id or None},
    }
    if "now" in run.tool.sources:
        now = datetime.now(ZoneInfo(agent.time_zone))
        values["now"] = run.resumed.now or now.isoformat(timespec="seconds")
    return values


def _bind(run: Run, stored: ConversationState, region: Region) -> None:
    """Works out who the caller is, and the values that expressions see."""
    prepared, values = run.prepared, run.prepared.values
    prepared.caller = find_caller(run.user, {**stored.variables, **run.call.variables}, region)
    number = prepared.caller.number
    if number:
        region = region._replace(caller_number=number)
    values = {**values, "region": region, "variable": {**values["variable"], CALLER_NUMBER: number}}
    if run.toolbox.rules and "now" not in values:
        values["now"] = run.created_at.astimezone(region.zone).isoformat(timespec="seconds")
    if any(each.source == "fixed" for each in run.tool.judged):
        with suppress(CallFailure):
            values = FixedParams(run.tool.spec).add_to(values)
    prepared.bindings = Bindings(values, region)


async def _open_vault(run: Run, origin: str) -> JsonObject:
    names, user_id = run.tool.vault_names, run.user.get("id")
    if not user_id:
        raise CallFailure(
            "integration_unavailable", "The call has no user.id to find credentials by"
        )
    found = await run.runtime.query(
        open_user_credentials, run.toolbox.customer_id, user_id, names, origin
    )
    if missing := [name for name in names if name not in found]:
        detail = f"This user has no {missing[0]} credential for {origin}"
        raise CallFailure("integration_unavailable", detail)
    return found


def _learn_secrets(run: Run) -> None:
    """Tells the run of the secrets that came with this call, rather than with its tool."""
    template = run.tool.template
    if user := run.user:
        run.learn_secrets(user.get("auth_token"), *user.get("creds", {}).values())
    if template and template.sent_as_credentials:
        values = template.fixed.add_to(run.prepared.values)
        texts = [placeholder.text(values) for placeholder in template.sent_as_credentials]
        run.hide(filter(None, texts))
    for name, placeholder in template.sent_as_keys if template else ():
        if (text := placeholder.text(run.prepared.values)) and is_literal_credential(name, text):
            run.hide([text])
