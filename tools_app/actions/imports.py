"""Saving many new tools, their connection and their links: all of it, or none."""

from collections.abc import Collection, Mapping, Sequence

from django.db.models import Max

from agents_app.models import Agent
from agents_app.selectors import get_agent
from oktivo.accounts.access import Actor, Feature, Scope
from oktivo.accounts.audit import bulk_action, record
from oktivo.connections.actions import create_connection
from oktivo.connections.selectors import check_fits, get_attachable
from oktivo.core.errors import Conflict, Invalid
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.limits import MAX_TOOLS_PER_AGENT
from oktivo.core.origins import origin_of
from oktivo.db.pacing import paced
from tools_app.access import may_have
from tools_app.actions.links import count_tools, insert_links
from tools_app.actions.revisions import (
    apply_plan,
    next_revision,
    note_connection,
    start_tool,
    write_revisions,
)
from tools_app.actions.tools import NAME_TAKEN, list_taken_names
from tools_app.imports.changes import list_earlier_imports, list_syncable_tools
from tools_app.models import Baseline, Link, Revision, Tool
from tools_app.selectors import require_tools
from tools_app.sync.actions import accept_review
from tools_app.sync.changes import Review, Sync, stamp_tools
from tools_app.validation import plan_tool


def import_tools(
    actor: Actor,
    *,
    title: str,
    tools: Mapping[str, JsonObject],
    connection: JsonObject | str | None = None,
    agent_ids: Collection[str] = (),
    names: Mapping[str, str] | None = None,
) -> list[Tool]:
    """Makes untested shared tools. A refusal about one names it as `tools.<its key>`.

    `connection` is a stored one's id, or the `name` and `auth` of one to make. `names` are
    those chosen in place of the document's, by key.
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
    built, revisions, baselines, problems = {}, [], [], {}
    for key, fields in paced(tools.items()):
        try:
            name = (names or {}).get(key, fields["toolName"])
            plan = plan_tool(actor, {**fields, "toolName": name, "customerUID": customer_id})
        except Invalid as error:
            problems[f"tools.{key}"] = error.errors.get("toolName") or [error.message]
        else:
            built[key] = start_tool(actor, plan)
            apply_plan(built[key], plan, secret_names)
            revisions.append(next_revision(actor, built[key], "created"))
            offered = {**built[key].fields, "toolName": fields["toolName"]}
            # By id: with the tool, they would form a cycle that only a long collection frees.
            baselines.append(Baseline(tool_id=built[key].id, fields=offered, title=title))
    if problems:
        raise Invalid("Some of the tools can't be saved", problems)
    origins = sorted(set(map(origin_of, {tool.spec.base_url for tool in built.values()})))
    agent_ids = list(dict.fromkeys(agent_ids))
    _insert(actor, title, built, revisions, baselines, agent_ids, connection, origins)
    return list(built.values())


def accept_document(actor: Actor, *, held: JsonObject, sync_id: str) -> Sync:
    """Brings the tools of an earlier import up to date with the document, as its review showed."""
    actor.require(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS)

    def read_review() -> Review | None:
        reviews = (each.review for each in list_earlier_imports(actor, held))
        return next((review for review in reviews if review.sync.sync_id == sync_id), None)

    def read_stamps() -> object:
        tools = list_syncable_tools(actor)
        return stamp_tools(tools), tools.aggregate(Max("connection__updated_at"))

    return accept_review(actor, sync_id=sync_id, read_review=read_review, read_stamps=read_stamps)


@bulk_action(unread=[Tool, Revision, Baseline, Link])
def _insert(
    actor: Actor,
    title: str,
    built: Mapping[str, Tool],
    revisions: Sequence[Revision],
    baselines: Sequence[Baseline],
    agent_ids: list[str],
    connection: JsonObject | str | None,
    origins: Sequence[str],
) -> None:
    keys, tools = list(built), list(built.values())
    if taken := list_taken_names(tools[0], [tool.name for tool in tools]):
        raise Conflict(NAME_TAKEN, {f"tools.{keys[position]}": [NAME_TAKEN] for position in taken})
    customer_id = tools[0].customer_id
    agents = _get_agents(actor, agent_ids, customer_id, len(tools))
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
    write_revisions(revisions)
    Baseline.unscoped.bulk_create(baselines)
    insert_links(actor, [(tool, agent) for agent in agents for tool in tools])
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


def _get_agents(
    actor: Actor, agent_ids: Collection[str], customer_id: str | None, added: int
) -> list[Agent]:
    """Refuses an agent that can't take that many more tools of that customer's."""
    counts, agents = count_tools(agent_ids), [get_agent(actor, each) for each in agent_ids]
    for agent in agents:
        require_tools(agent)
        if not may_have(agent, customer_id):
            problem = f"{agent.name} belongs to another customer than this connection"
            raise Invalid.about("agentIds", problem)
        if (room := MAX_TOOLS_PER_AGENT - counts[agent.id]) < added:
            raise Invalid.about("agentIds", f"{agent.name} has room for only {room} more tools")
    return agents
