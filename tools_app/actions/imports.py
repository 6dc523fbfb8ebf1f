"""Saving many new tools, their connection and their links: all of it, or none.

On SQLite, live calls wait to be logged while a transaction is open. So every tool is checked and
built first, and the transaction only inserts rows.
"""

from collections.abc import Collection, Mapping, Sequence

from agents_app.selectors import get_agent
from oktivo.accounts.access import Actor, Feature, Scope
from oktivo.accounts.audit import action, record
from oktivo.connections.actions import create_connection
from oktivo.connections.selectors import check_fits, get_attachable
from oktivo.core.errors import Conflict, Invalid
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.limits import MAX_TOOLS_PER_AGENT
from oktivo.core.origins import origin_of
from oktivo.db.bulk import upsert
from oktivo.db.pacing import paced
from tools_app.access import may_have
from tools_app.actions.links import count_tools
from tools_app.actions.tools import (
    NAME_TAKEN,
    apply_plan,
    next_revision,
    note_connection,
    start_tool,
)
from tools_app.models import Link, Revision, Tool
from tools_app.selectors import list_shared_names, require_tools
from tools_app.validation import plan_tool


def import_tools(
    actor: Actor,
    *,
    title: str,
    tools: Mapping[str, JsonObject],
    connection: JsonObject | str | None = None,
    agent_ids: Collection[str] = (),
) -> list[Tool]:
    """Makes untested shared tools. A refusal about one names it as `tools.<its key>`.

    `connection` is a stored one's id, or the `name` and `auth` of one to make.
    """
    actor.require(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS)
    if not 0 < len(tools) <= MAX_TOOLS_PER_AGENT:
        raise Invalid(f"Choose from 1 to {MAX_TOOLS_PER_AGENT} operations")
    customer_id, secret_names = actor.customer_id, ()
    if isinstance(connection, str):
        stored = get_attachable(actor, connection)
        customer_id, secret_names = stored.customer_id, stored.public_auth.get("secretNames", ())
    elif connection:
        secret_names = connection["auth"].get("secrets", ())
    built, revisions, problems = {}, [], {}
    for key, fields in paced(tools.items()):
        try:
            plan = plan_tool(actor, {**fields, "customerUID": customer_id})
        except Invalid as error:
            problems[f"tools.{key}"] = error.errors.get("toolName") or [error.message]
        else:
            built[key] = start_tool(actor, plan)
            apply_plan(built[key], plan, secret_names)
            revisions.append(next_revision(actor, built[key], "created"))
    if problems:
        raise Invalid("Some of the tools can't be saved", problems)
    links = [
        Link(id=new_id("lnk"), tool_id=tool.id, agent_id=agent_id)
        for agent_id in dict.fromkeys(agent_ids)
        for tool in built.values()
    ]
    origins = sorted(set(map(origin_of, {tool.spec.base_url for tool in built.values()})))
    _insert(actor, title, built, revisions, links, connection, origins)
    return list(built.values())


@action
def _insert(
    actor: Actor,
    title: str,
    built: Mapping[str, Tool],
    revisions: Sequence[Revision],
    links: Sequence[Link],
    connection: JsonObject | str | None,
    origins: Sequence[str],
) -> None:
    _check_names(actor, built)
    tools = list(built.values())
    customer_id = tools[0].customer_id
    agent_ids = list(dict.fromkeys(link.agent_id for link in links))
    _check_agents(actor, agent_ids, customer_id, len(tools))
    if connection:
        attached = (
            get_attachable(actor, connection)
            if isinstance(connection, str)
            else create_connection(actor, fields={**connection, "origins": origins})
        )
        for origin in origins:
            check_fits(attached, customer_id=customer_id, origin=origin)
        for revision in revisions:
            revision.tool.connection = attached
            note_connection(actor, revision)
    upsert(tools)
    upsert(revisions)
    upsert(links)
    more = f" and {len(tools) - 1} more" if len(tools) > 1 else ""
    record(
        actor,
        "tool.imported",
        tools[0].id,
        f"{tools[0].name}{more} from {title}",
        customer_id=customer_id,
        toolNames=[tool.name for tool in tools],
        agentIds=agent_ids,
    )


def _check_names(actor: Actor, tools: Mapping[str, Tool]) -> None:
    names = [tool.name for tool in tools.values()]
    taken, problems = set(list_shared_names(actor.organization_id).filter(name__in=names)), {}
    for key, tool in tools.items():
        if tool.name in taken:
            problems[f"tools.{key}"] = [NAME_TAKEN]
        taken.add(tool.name)
    if problems:
        raise Conflict(NAME_TAKEN, problems)


def _check_agents(
    actor: Actor, agent_ids: Collection[str], customer_id: str | None, added: int
) -> None:
    counts = count_tools(agent_ids)
    for agent_id in agent_ids:
        agent = get_agent(actor, agent_id)
        require_tools(agent)
        if not may_have(agent, customer_id):
            problem = f"{agent.name} belongs to another customer than this connection"
            raise Invalid.about("agentIds", problem)
        if (room := MAX_TOOLS_PER_AGENT - counts[agent.id]) < added:
            raise Invalid.about("agentIds", f"{agent.name} has room for only {room} more tools")
