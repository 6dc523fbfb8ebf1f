"""Copies an agent with its tools. No credential goes with it to another customer."""

from agents_app.actions import create_agent
from agents_app.models import Agent
from agents_app.selectors import get_agent
from oktivo.accounts.access import Actor, Feature, Scope
from oktivo.accounts.audit import action
from oktivo.accounts.models import Customer
from oktivo.accounts.selectors import get_customer
from oktivo.core.credential_detection import credentials_in_body
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.stored import require_readable
from tools_app.access import may_have
from tools_app.actions.duplicate import copy_credential
from tools_app.actions.links import set_links
from tools_app.actions.revisions import revise, save_revisions, start_tool
from tools_app.models import Revision, Tool
from tools_app.selectors import tools_of
from tools_app.validation import plan_tool
from tools_app.variables import secret_variables


@action
def copy_agent(
    actor: Actor, *, source_id: str, changes: JsonObject, customer_id: str | None = None
) -> tuple[Agent, list[str]]:
    """Copies the live agent, with `changes` over it. The warnings say what was left behind."""
    actor.require(Scope.AGENTS_WRITE)
    source = get_agent(actor, source_id)
    require_readable(source.name, source.fields)
    if "name" not in changes:
        raise Invalid.missing("name")
    customer = get_customer(actor, customer_id or source.customer_id)
    tools = list(tools_of(source))
    fields, warnings = _copy_fields(actor, source, customer, tools, changes)
    agent = create_agent(actor, fields=fields, customer_id=customer.id)
    # Copying isn't a review, so nothing that a member chose comes to count as an admin's choice.
    if source.is_callback_set_by_member and "toolCallbackUrl" not in changes:
        agent.is_callback_set_by_member = bool(agent.spec.tool_callback_url)
        agent.save(update_fields=["is_callback_set_by_member"])

    shared = [tool for tool in tools if tool.is_shared]
    linked = [tool.id for tool in shared if may_have(agent, tool.customer_id)]
    warnings += [
        f"{tool.name} isn't linked: it belongs to {source.customer.name}"
        for tool in shared
        if tool.id not in linked
    ]
    warnings += set_links(actor, agent_id=agent.id, tool_ids=linked)
    if customer.id == source.customer_id:
        self_served = source.links.filter(is_self_service=True).values("tool_id")
        agent.links.filter(tool_id__in=self_served).update(is_self_service=True)
    copies = {tool_id: tool_id for tool_id in linked}
    inline = {tool.id: tool for tool in tools if not tool.is_shared}
    while inline:
        # Parents come first, so that a child can point at its parent's copy.
        ready = [tool for tool in inline.values() if tool.parent_id not in inline]
        copied = [_copy_tool(actor, inline.pop(tool.id), agent, copies) for tool in ready]
        save_revisions(actor, [revision for revision, _ in copied])
        warnings += [warning for _, warning in copied if warning]
    return agent, warnings


def _copy_fields(
    actor: Actor, source: Agent, customer: Customer, tools: list[Tool], changes: JsonObject
) -> tuple[JsonObject, list[str]]:
    spec, fields = source.spec, source.spec.to_json()
    is_moving = customer.id != source.customer_id
    left: dict[str, str] = {}
    fields["connections"] = {
        slot: connection.id
        for slot, connection in source.bound_connections.items()
        if not is_moving and actor.can_change(connection.customer_id)
    }
    key = source.model_connection
    if key and (is_moving or not actor.can_change(key.customer_id)):
        fields["model"]["connectionId"] = None
        left["model"] = "The model's key wasn't copied: choose one for this agent"
    if is_moving:
        secret = secret_variables(source, tools)
        fields["variables"] = {k: v for k, v in spec.variables.items() if k not in secret}
        notes = [f"Secret variables weren't copied: {', '.join(sorted(secret))}"] if secret else []
        if fields["variables"]:
            notes.append(f"Check the variables that were copied: {', '.join(fields['variables'])}")
        left["variables"] = ". ".join(notes)
        if spec.tool_callback_url and source.is_callback_set_by_member:
            fields["toolCallbackUrl"] = ""
            left["toolCallbackUrl"] = f"The callback URL is {source.customer.name}'s: enter another"
        if spec.transfers:
            # Callers would be put through to the other customer's staff.
            fields["transfers"] = []
            left["transfers"] = "The transfer numbers weren't copied: enter this customer's own"
    if Feature.IVR_CALL_TRANSFER not in customer.active_features:
        fields["transfers"] = []
    merged = {
        name: {**(fields[name] or {}), **changes[name]}
        for name in ("connections", "model")
        if isinstance(changes.get(name), dict)
    }
    warnings = [text for name, text in left.items() if text and name not in changes]
    return {**fields, **changes, **merged}, warnings


def _copy_tool(
    actor: Actor, tool: Tool, agent: Agent, copies: dict[str, str]
) -> tuple[Revision | None, str]:
    """The copy's unsaved revision, and any warning. Adds the copy's id to `copies`."""
    require_readable(tool.name, tool.fields)
    spec, is_moving = tool.spec, agent.customer_id != tool.customer_id
    if is_moving and credentials_in_body(spec):
        return None, f"{tool.name} wasn't copied: its request holds a credential"
    credential = {} if is_moving else copy_credential(actor, tool)
    problem = ""
    if tool.connection and not credential:
        problem = "its credential wasn't copied"
    elif is_moving and tool.is_saved_by_member and spec.sends and not spec.uses_slot:
        problem = "another customer chose its address"
    fields = {
        **tool.fields,
        **credential,
        "agentId": agent.id,
        "parentToolId": copies.get(tool.parent_id or ""),
        "isActive": tool.is_active and not problem,
    }
    plan = plan_tool(actor, fields)
    copy = start_tool(actor, plan)
    revision = revise(actor, copy, plan, "created")
    assert revision
    if spec.connection_slot:
        copy.is_approved = revision.is_approved = copy.is_approved and tool.is_approved
    copy.is_saved_by_member = revision.is_saved_by_member = (
        copy.is_saved_by_member or tool.is_saved_by_member
    )
    copies[tool.id] = copy.id
    return revision, problem and f"{tool.name} is switched off: {problem}"
