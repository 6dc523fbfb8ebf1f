"""Every change to an agent's own fields. Its tools are changed in `tools_app`."""

from collections.abc import Iterable

from django.utils import timezone

from agents_app.models import Agent, Binding
from agents_app.selectors import get_agent
from logs_app.incidents import close_connection_incidents, close_incidents
from oktivo.accounts.access import Actor, Feature, Scope, require_feature
from oktivo.accounts.actions import create_key
from oktivo.accounts.audit import action, record
from oktivo.accounts.models import ApiKey
from oktivo.accounts.selectors import get_customer, only_customer
from oktivo.connections.models import Connection
from oktivo.connections.selectors import check_fits, get_attachable
from oktivo.connections.targets import check_target
from oktivo.core.agent import AgentSpec
from oktivo.core.checks import parse_tool
from oktivo.core.errors import Invalid, NotFound
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.redaction import MASK
from oktivo.core.rules import RuleSet
from oktivo.core.stored import keep_unread
from oktivo.core.transfer_numbers import explain_bad_number
from oktivo.core.transfers import TRANSFER_TOOL


@action
def create_agent(actor: Actor, *, fields: JsonObject, customer_id: str | None = None) -> Agent:
    actor.require(Scope.AGENTS_WRITE)
    actor.require_whole_customer()
    spec = AgentSpec.parse(fields)
    customer = get_customer(actor, customer_id) if customer_id else only_customer(actor)
    if customer is None:
        raise Invalid.missing("customerUID")
    agent = Agent(id=new_id("agt"), organization_id=actor.organization_id, customer=customer)
    agent.bound_connections = {}
    return _save(actor, agent, spec, "agent.created")


@action
def update_agent(actor: Actor, *, agent_id: str, changes: JsonObject) -> Agent:
    actor.require(Scope.AGENTS_WRITE)
    agent = get_agent(actor, agent_id)
    fields = {**agent.fields, **changes}
    if isinstance(changes.get("model"), dict):
        fields["model"] = {**(agent.fields["model"] or {}), **changes["model"]}
    if isinstance(sent := changes.get("variables"), dict):
        # A client may send masked variables back. They keep their stored values.
        masked = {
            name: kept for name, kept in agent.spec.variables.items() if sent.get(name) == MASK
        }
        fields["variables"] = {**sent, **masked}
    spec = AgentSpec.parse(fields)
    if spec.transfers and not agent.spec.transfers:
        spec = _offer_transfer(spec, agent.spec)
    # Compared as text, since Python treats 1 and True as equal.
    is_same = repr(spec.to_json()) == repr(agent.fields)
    return agent if is_same else _save(actor, agent, spec, "agent.updated")


@action
def delete_agent(actor: Actor, *, agent_id: str) -> None:
    actor.require(Scope.AGENTS_WRITE)
    agent = get_agent(actor, agent_id)
    agent.deleted_at = timezone.now()
    agent.save()
    ApiKey.unscoped.filter(agent_id=agent.id, revoked_at=None).update(revoked_at=agent.deleted_at)
    _store_bindings(agent, {})
    close_incidents(agent.inline_tools.values("id"))
    record(actor, "agent.deleted", agent.id, agent.name, customer_id=agent.customer_id)


def record_erasure(actor: Actor, agent: Agent) -> None:
    """Audits an erasure. It omits the conversation's id, which may be a phone number."""
    event = "conversation.erased"
    record(actor, event, agent.id, agent.name, customer_id=agent.customer_id, is_cached=False)


def create_agent_key(
    actor: Actor, *, agent_id: str, name: str, scopes: Iterable[str] = (Scope.INVOKE,)
) -> tuple[ApiKey, str]:
    agent = get_agent(actor, agent_id)
    return create_key(
        actor, name=name, scopes=scopes, customer_id=agent.customer_id, agent_id=agent.id
    )


def replace_tool_name(actor: Actor, agent: Agent, old: str, new: str, *, keeps_old: bool) -> None:
    """Checks no permission: call it inside an action that has."""

    def follow(names: tuple[str, ...]) -> tuple[str, ...]:
        kept = [old] if keeps_old and old in names else []
        return tuple(dict.fromkeys([*(new if name == old else name for name in names), *kept]))

    spec = agent.spec
    rules = tuple(rule.model_copy(update={"exempt": follow(rule.exempt)}) for rule in spec.requires)
    available = spec.available_tools and follow(spec.available_tools)
    spec = spec.model_copy(
        update={"available_tools": available, "requires": rules, "on_start": follow(spec.on_start)}
    )
    _save(actor, agent, spec, "agent.updated")


def _offer_transfer(spec: AgentSpec, before: AgentSpec) -> AgentSpec:
    """Adds the transfer tool to a tool list that was chosen before there was any target."""
    names = spec.available_tools
    if names is None or names != before.available_tools or TRANSFER_TOOL in names:
        return spec
    return AgentSpec.parse({**spec.to_json(), "availableTools": [*names, TRANSFER_TOOL]})


def _save(actor: Actor, agent: Agent, spec: AgentSpec, event: str) -> Agent:
    before = (agent.spec if agent.fields else AgentSpec.parse({"name": spec.name})).to_json()
    after = keep_unread(agent.fields, spec.to_json())
    changed = [name for name in after if repr(after[name]) != repr(before[name])]
    if "requires" in changed:
        RuleSet("requires", spec.requires)
    if "transfers" in changed:
        _check_transfers(agent, spec)
    if "toolCallbackUrl" in changed and spec.tool_callback_url:
        _check_callback(spec.tool_callback_url)
        agent.is_callback_set_by_member = bool(actor.customer_id)
    if "model" in changed:
        _attach_model(actor, agent, spec)
    agent.name, agent.fields, agent.spec, agent.updated_at = spec.name, after, spec, timezone.now()
    agent.save(force_insert=agent._state.adding)
    if "connections" in changed:
        chosen = {slot: _choose_binding(actor, agent, slot) for slot in spec.connections}
        _store_bindings(agent, chosen)
    record(actor, event, agent.id, agent.name, customer_id=agent.customer_id, changed=changed)
    return agent


def _choose_binding(actor: Actor, agent: Agent, slot: str) -> Connection:
    field, connection_id = f"connections.{slot}", agent.spec.connections[slot]
    # A member may keep what an admin bound, but not bind it to another slot.
    if (kept := agent.bound_connections.get(slot)) and kept.id == connection_id:
        return kept
    try:
        connection = get_attachable(actor, connection_id)
    except NotFound as missing:
        raise NotFound(missing.message, {field: [missing.message]}) from None
    if not connection.serves(agent.customer_id):
        raise Invalid.about(field, f"{connection.name} belongs to another customer than this agent")
    return connection


def _store_bindings(agent: Agent, chosen: dict[str, Connection]) -> None:
    had = {connection.id for connection in agent.bound_connections.values()}
    if had:
        Binding.unscoped.filter(agent=agent).delete()
    Binding.unscoped.bulk_create(
        Binding(id=new_id("bnd"), agent=agent, slot=slot, connection=connection)
        for slot, connection in chosen.items()
    )
    agent.bound_connections = chosen
    # No call will ever show that a connection has recovered once nothing is bound to it.
    close_connection_incidents(Connection.unscoped.filter(id__in=had, bindings=None).values("id"))


def _check_transfers(agent: Agent, spec: AgentSpec) -> None:
    if spec.transfers:
        require_feature(agent.customer.active_features, Feature.IVR_CALL_TRANSFER)
    # A number that is already stored doesn't stand in the way of other changes.
    stored = {transfer.number for transfer in agent.spec.transfers} if agent.fields else ()
    for index, transfer in enumerate(spec.transfers):
        if transfer.number not in stored and (problem := explain_bad_number(transfer.number)):
            raise Invalid.about(f"transfers.{index}.number", f"{transfer.name}: {problem}")
    names = [transfer.name.lower() for transfer in spec.transfers]
    digits = [transfer.digit for transfer in spec.transfers if transfer.digit]
    for noun, used in (("name", names), ("digit", digits)):
        if len(set(used)) < len(used):
            raise Invalid.about("transfers", f"Two targets have the same {noun}")


def _check_callback(url: str) -> None:
    """The callback URL is called as a function tool, so a tool's rules apply to it."""
    check_target(url, "toolCallbackUrl")
    try:
        parse_tool({"toolName": "t", "toolDescription": "t", "kind": "function", "baseUrl": url})
    except Invalid as error:
        raise Invalid.about("toolCallbackUrl", next(iter(error.errors.values()))[0]) from None


def _attach_model(actor: Actor, agent: Agent, spec: AgentSpec) -> None:
    origin = check_target(spec.model.url, "model.baseUrl") if spec.model else ""
    if not spec.model or not spec.model.connection_id:
        agent.model_connection = None
        return
    connection = agent.model_connection
    stored = agent.spec.model if agent.fields else None
    is_kept = stored and (stored.connection_id, stored.url) == (
        spec.model.connection_id,
        spec.model.url,
    )
    if not (connection and is_kept):
        connection = get_attachable(actor, spec.model.connection_id)
    check_fits(connection, customer_id=agent.customer_id, origin=origin, field="model.connectionId")
    agent.model_connection = connection
