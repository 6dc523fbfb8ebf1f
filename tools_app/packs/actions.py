"""Installs a pack, all or nothing. It only adds: no tool or binding is ever replaced."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from agents_app.actions import update_agent
from agents_app.models import Agent
from agents_app.selectors import get_agent
from oktivo.accounts.access import Actor
from oktivo.accounts.audit import action
from oktivo.connections.actions import create_connection
from oktivo.connections.models import Connection
from oktivo.connections.selectors import find_free_name
from oktivo.core.errors import Conflict, Invalid
from oktivo.core.jsonvalue import JsonObject
from tools_app.access import may_have
from tools_app.actions.links import link_tool
from tools_app.actions.tools import create_tool
from tools_app.packs.catalog import Pack
from tools_app.selectors import link_warnings, list_shared_tools, tools_of


@dataclass(frozen=True, slots=True)
class Installation:
    connection: Connection
    agents: list[Agent]
    # The pack's tools that were there already, perhaps edited since.
    kept: list[str]
    # By their words without the tool's name, so that what all its tools share is said once.
    warnings: dict[str, str]


@action
def install_pack(
    actor: Actor,
    *,
    pack: Pack,
    customer_id: str,
    agent_ids: Collection[str],
    answers: Mapping[str, str],
) -> Installation:
    """Gives the customer a connection, and these agents the pack's tools with it in their slot."""
    fields, entries = pack.fill_connection(answers), pack.read().shared_tools
    [slot] = {entry["connectionSlot"] for entry in entries}
    agents = [get_agent(actor, agent_id) for agent_id in dict.fromkeys(agent_ids)]
    if not agents:
        raise Invalid.about("agents", "Choose at least one agent")
    for agent in agents:
        if agent.customer_id != customer_id:
            raise Invalid.about("agents", f"{agent.name} belongs to another customer")
        if slot in agent.spec.connections:
            raise Conflict.about(
                "agents",
                f"{agent.name} already has a connection in its slot {slot}. Change that on the "
                "agent's page, or leave this agent out",
            )
    name = find_free_name(agents[0].customer, fields["name"])
    connection = create_connection(
        actor, fields={**fields, "name": name, "customerUID": customer_id}
    )
    agents = [
        update_agent(
            actor,
            agent_id=agent.id,
            changes={"connections": {**agent.spec.connections, slot: connection.id}},
        )
        for agent in agents
    ]
    installation = Installation(connection, agents, [], {})
    for entry in entries:
        _give_tool(actor, entry, _list_lacking(agents, entry), installation)
    return installation


def _list_lacking(agents: Sequence[Agent], entry: JsonObject) -> list[Agent]:
    """Raises `Conflict` if an agent has another tool of this name, which it would displace."""
    lacking, name = [], entry["toolName"]
    for agent in agents:
        slots = {tool.spec.connection_slot for tool in tools_of(agent).filter(name=name)}
        if slots - {entry["connectionSlot"]}:
            problem = f"{agent.name} already has another tool named {name}. Rename that one first"
            raise Conflict.about("agents", problem)
        if not slots:
            lacking.append(agent)
    return lacking


def _give_tool(
    actor: Actor, entry: JsonObject, agents: Sequence[Agent], installation: Installation
) -> None:
    """One shared tool serves every customer. Where it can't, each agent gets an inline one."""
    name = entry["toolName"]
    shared = list_shared_tools(actor).filter(name=name).first()
    is_usable = (
        shared is not None
        and shared.spec.connection_slot == entry["connectionSlot"]
        and may_have(installation.agents[0], shared.customer_id)
    )
    if is_usable or len(agents) < len(installation.agents):
        installation.kept.append(name)
    if agents and shared is None and actor.customer_id is None:
        shared, is_usable = create_tool(actor, fields=entry), True
    for agent in agents:
        if shared and is_usable:
            tool, warnings = link_tool(actor, agent_id=agent.id, tool_id=shared.id)
        else:
            tool = create_tool(actor, fields={**entry, "agentId": agent.id})
            warnings = link_warnings(tool, agent)
        if not tool.is_active:
            warnings.append(f"{name} is switched off")
        if not agent.spec.offers(name):
            warnings.append(f"{agent.name} is set not to use the new tools: allow them on its page")
        for warning in warnings:
            key = warning.replace(name, "") if agent.name in warning else warning
            installation.warnings.setdefault(key, warning)
