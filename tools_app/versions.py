"""Published versions: what one freezes, what stays live in it, and what its calls run."""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Literal

from django.db.models import F, OuterRef, QuerySet, Subquery

from agents_app.models import Agent
from agents_app.selectors import get_agent, list_agents
from oktivo.accounts.access import Actor, Feature
from oktivo.connections.models import Connection
from oktivo.core.agent import AgentSpec
from oktivo.core.api_model import ApiModel, without
from oktivo.core.errors import NotFound
from oktivo.core.field_roles import FieldRole, fields_with
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.stored import keep_unread, needed_fields
from tools_app.access import available_to, may_have
from tools_app.credentials import named_secrets_of
from tools_app.history import Change, changed_names, compare_revisions, list_changes
from tools_app.models import Revision, Tool, Version
from tools_app.selectors import is_organization_wide, resolve_tools, tools_of
from tools_app.variables import secret_variables

# In place of a version's number: the agent as it now is, whatever is pinned.
LIVE = 0

_LIVE_FIELDS = frozenset(fields_with(AgentSpec, FieldRole.LIVE))
_NOT_ABOUT_TOOLS = frozenset(fields_with(AgentSpec, FieldRole.NOT_ABOUT_TOOLS))


@dataclass(frozen=True, slots=True)
class ResolvedAgent:
    """What an agent's calls run. A version's tools are copies that must never be saved."""

    version: int | None
    agent: AgentSpec
    tools: Sequence[Tool]
    # The ids of a version's tools whose connection is gone, and which so can't be sent.
    stranded: Collection[str] = ()
    # The agent's fields that this release can't read, and that may guard its tools.
    unreadable: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class PublishedTool:
    """A tool as one agent's version runs it: a copy that must never be saved."""

    tool: Tool
    agent_id: str
    agent_name: str
    customer_id: str
    # Whether the connection that it needs is gone.
    is_stranded: bool

    @property
    def label(self) -> str:
        return f"{self.tool.name} in the pinned version of {self.agent_name}"


class ToolDifference(ApiModel):
    tool_id: str
    tool_name: str
    status: Literal["added", "removed", "changed"]
    changes: list[Change] = []


class Differences(ApiModel):
    """From a version (`before`) to the live agent (`after`)."""

    agent: list[Change]
    tools: list[ToolDifference]


def list_versions(actor: Actor, agent_id: str) -> QuerySet[Version]:
    return get_agent(actor, agent_id).versions.order_by("-number")


def get_version(agent: Agent, number: int) -> Version:
    if (version := agent.versions.filter(number=number).first()) is None:
        raise NotFound("Version not found")
    return version


def list_pinned_agents(actor: Actor, tool: Tool) -> QuerySet[Agent]:
    """The agents that run the tool from a pinned version, which an edit or a delete won't reach."""
    holding = Version.unscoped.filter(revisions__tool=tool, number=F("agent__live_version"))
    return list_agents(actor).filter(id__in=holding.values("agent_id")).order_by("name")


def compare_with_live(version: Version) -> Differences:
    agent, tools = version.agent, resolve_tools(version.agent)
    frozen = {revision.tool_id: revision for revision in version.revisions.order_by("tool_id")}
    found, by_id = [], {tool.id: tool for tool in tools}
    for live in current_revisions(tools):
        if (before := frozen.pop(live.tool_id, None)) is None:
            found.append(_difference(live, "added"))
        elif names := changed_names(before.fields, live.fields):
            secrets = named_secrets_of(by_id[live.tool_id])
            found.append(
                _difference(live, "changed", compare_revisions(before, live, names, secrets))
            )
    found += [_difference(revision, "removed") for revision in frozen.values()]
    fields = freeze_agent(agent, tools)
    changes = list_changes(version.fields, fields, changed_names(version.fields, fields))
    return Differences(agent=changes, tools=found)


def list_publish_warnings(agent: Agent, tools: Sequence[Tool]) -> list[str]:
    """Warnings about the live tools that a new version would hold."""
    return [
        f"{tool.name} is a mock, so it sends nothing"
        if tool.spec.mock
        else f"{tool.name} is untested: no test has passed since its request last changed"
        for tool in tools
        if agent.spec.offers(tool.name)
        and (tool.spec.mock or (tool.spec.sends and not tool.verified_at))
    ]


def list_pin_warnings(agent: Agent) -> list[str]:
    """For the tools of its pinned version that can't be sent."""
    if agent.live_version is None:
        return []
    pinned = resolve_agent(agent)
    return [
        f"Calls to {tool.name} will fail: the connection that it needs in version "
        f"{pinned.version} is gone"
        for tool in pinned.tools
        if tool.id in pinned.stranded and pinned.agent.offers(tool.name)
    ]


def current_revisions(tools: Sequence[Tool]) -> QuerySet[Revision]:
    revisions = Revision.unscoped.filter(tool__in=tools, number=F("tool__revision"))
    return revisions.order_by("tool_id")


def freeze_agent(agent: Agent, tools: Sequence[Tool]) -> JsonObject:
    """The fields that a version keeps. A variable that is secret or sensitive stays live."""
    secret = secret_variables(agent, tools)
    variables = {name: value for name, value in agent.spec.variables.items() if name not in secret}
    return keep_unread(agent.fields, {**_frozen(agent.fields), "variables": variables})


def _frozen(fields: JsonObject) -> JsonObject:
    return without(fields, _LIVE_FIELDS)


def resolve_agent(agent: Agent, number: int | None = None) -> ResolvedAgent:
    """Resolves `version`, which may be `LIVE`. Without one, the pinned version or else live."""
    number = agent.live_version if number is None else number
    unreadable = needed_fields(agent.fields) - _NOT_ABOUT_TOOLS
    if number is None or number == LIVE:
        return ResolvedAgent(None, agent.spec, resolve_tools(agent), unreadable=unreadable)
    version = get_version(agent, number)
    live = {
        "variables": {**agent.spec.variables, **version.fields["variables"]},
        "allowToolUse": agent.spec.allow_tool_use and version.fields["allowToolUse"],
    }
    spec = AgentSpec.model_validate({**agent.fields, **_frozen(version.fields), **live})
    if Feature.DYNAMIC_TOOLS not in agent.customer.active_features:
        return ResolvedAgent(number, spec, [])
    unreadable |= needed_fields(version.fields) - _NOT_ABOUT_TOOLS
    return ResolvedAgent(number, spec, *_thaw_tools(version), unreadable=unreadable)


def list_slot_tools(agent: Agent) -> list[Tool]:
    """The tools with a slot that the agent has now, and those that its pinned version runs."""
    tools = [*tools_of(agent), *(resolve_agent(agent).tools if agent.live_version else ())]
    return [tool for tool in tools if tool.spec.connection_slot]


def list_pinned_copies(tool: Tool) -> list[PublishedTool]:
    """The tool as each pinned version that holds it runs it."""
    pinned = Version.unscoped.filter(number=F("agent__live_version"), agent__deleted_at=None)
    return _thaw(Revision.unscoped.filter(versions__in=pinned, tool=tool))


def list_pinned_users(
    agents: QuerySet[Agent], connection_ids: Collection[str]
) -> list[PublishedTool]:
    """The tools that these agents' pinned versions send with one of these connections."""
    pinned = Version.unscoped.filter(agent__in=agents, number=F("agent__live_version"))
    return list_published_users(pinned, connection_ids)


def list_published_users(
    versions: QuerySet[Version], connection_ids: Collection[str]
) -> list[PublishedTool]:
    """Includes tools that are switched off, since they can be switched on."""
    once_used = Revision.unscoped.filter(connection_id__in=connection_ids).values("tool_id")
    published = _thaw(Revision.unscoped.filter(versions__in=versions, tool__in=once_used))
    return [each for each in published if each.tool.connection_id in connection_ids]


def _thaw_tools(version: Version) -> tuple[list[Tool], set[str]]:
    withdrawn = version.withdrawn_tools.exclude(available_to(version.agent.customer_id))
    running = Revision.unscoped.filter(versions=version, tool__is_active=True)
    thawed = _thaw(running.exclude(tool__in=withdrawn))
    published = [each for each in thawed if may_have(version.agent, each.tool.customer_id)]
    stranded = {each.tool.id for each in published if each.is_stranded}
    return [each.tool for each in published], stranded


def _thaw(held: QuerySet[Revision]) -> list[PublishedTool]:
    """Rebuilds versions' tools with the current connection, or the last one saved for their origin.

    `held` is filtered by `versions`, and has a row for each version that holds a revision.
    """
    same_origin = Revision.unscoped.filter(tool=OuterRef("tool"), origin=OuterRef("origin"))
    annotated = held.select_related("tool__connection").annotate(
        last_connection_id=Subquery(same_origin.order_by("-number").values("connection_id")[:1]),
        agent_id=F("versions__agent_id"),
        agent_name=F("versions__agent__name"),
        agent_customer_id=F("versions__agent__customer_id"),
    )
    revisions = list(annotated.order_by("tool_id"))
    ids = {each for r in revisions for each in (r.last_connection_id, r.connection_id) if each}
    kept = Connection.unscoped.in_bulk(ids)
    published = []
    for revision in revisions:
        customer_id = revision.agent_customer_id
        tool, wanted_id = copy(revision.tool), revision.last_connection_id
        tool.fields, tool.revision = revision.fields, revision.number
        tool.name, tool.kind = revision.fields["toolName"], revision.fields["kind"]
        tool.deleted_at, tool.is_saved_by_member = None, revision.is_saved_by_member
        candidates = (tool.connection, kept.get(wanted_id))
        if revision.fields["connectionSlot"]:
            candidates, wanted_id = (None, None), None
            live = revision.tool
            is_approved_since = live.is_approved and tool.spec.sends_the_same_as(live.spec)
            tool.is_approved = revision.is_approved or is_approved_since
        tool.connection = revision.choose_connection(candidates, customer_id)
        if not _may_send_with(revision, tool):
            wanted_id = revision.connection_id
            tool.connection = revision.choose_connection([kept.get(wanted_id)], customer_id)
        is_stranded = bool(wanted_id and not tool.connection and tool.spec.sends)
        agent = (revision.agent_id, revision.agent_name, customer_id)
        published.append(PublishedTool(tool, *agent, is_stranded))
    return published


def _may_send_with(revision: Revision, thawed: Tool) -> bool:
    """A member can't aim an admin's connection at a request of their own by publishing it first."""
    if revision.is_approved or not is_organization_wide(thawed.connection):
        return True
    live = revision.tool
    return thawed.connection_id == live.connection_id and thawed.spec.sends_the_same_as(live.spec)


def _difference(revision: Revision, status: str, changes: Sequence[Change] = ()) -> ToolDifference:
    names = {"toolId": revision.tool_id, "toolName": revision.fields["toolName"]}
    return ToolDifference.model_validate({**names, "status": status, "changes": changes})
