"""An agent's compiled tools, and the cache that keeps them until their rows change."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from agents_app.models import Agent
from agents_app.selectors import live_agents
from oktivo.accounts.access import Actor, Feature
from oktivo.accounts.authentication import authenticate
from oktivo.accounts.models import Organization
from oktivo.accounts.selectors import found
from oktivo.connections.signing_secrets import SigningSecrets, open_signing_secrets
from oktivo.core.agent import AgentSpec
from oktivo.core.bounded_cache import BoundedCache
from oktivo.core.errors import Conflict, NotFound
from oktivo.core.jsonvalue import Json, dump_json
from oktivo.core.kinds import traits_of
from oktivo.core.results import ErrorCode
from oktivo.core.rules import RuleSet
from oktivo.core.speech import load_libraries
from oktivo.core.stored import explain_unreadable, needed_fields
from oktivo.core.transfers import TRANSFER_TOOL, answer_transfer, transfer_spec
from oktivo.db.fast_reads import Lookup, select_by_id
from oktivo.db.snapshots import Snapshot, take_snapshot
from oktivo.db.threads import Query
from tools_app.bindings import fill_slot
from tools_app.models import Tool
from tools_app.runtime.compiled import CompiledTool
from tools_app.versions import ResolvedAgent, resolve_agent

# Agents share compiled tools, and an edit recompiles only the tool that it changed.
_compiled: WeakValueDictionary[object, CompiledTool] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Toolbox:
    organization_id: str
    customer_id: str
    agent_id: str
    agent: AgentSpec
    # Before `hidden`, `allowToolUse` and `availableTools` have narrowed them.
    all_tools: Mapping[str, CompiledTool]
    signing_secrets: SigningSecrets = field(default=(), repr=False)
    customer_secrets: SigningSecrets = field(default=(), repr=False)
    # The published version that this is, whether it was named or pinned.
    version: int | None = None
    _rendered: dict[object, bytes] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def tools(self) -> dict[str, CompiledTool]:
        """Those that a model is told of, and can call."""
        return {
            name: tool
            for name, tool in self.all_tools.items()
            if self.agent.offers(name) and not tool.spec.hidden
        }

    @cached_property
    def rules(self) -> RuleSet:
        return RuleSet("requires", self.agent.requires)

    def secrets_for(self, tool: CompiledTool) -> SigningSecrets:
        # An admin's test of an organization-wide tool may be for no customer.
        is_customers = tool.signs_as_customer and self.customer_id
        return self.customer_secrets if is_customers else self.signing_secrets

    def unnarrowed(self) -> "Toolbox":
        agent = self.agent.model_copy(update={"allow_tool_use": True, "available_tools": None})
        return replace(self, agent=agent)

    def render(self, key: object, describe: Callable[[], Json]) -> bytes:
        """A listing of these tools, serialised once."""
        if key not in self._rendered:
            self._rendered[key] = dump_json(describe())
        return self._rendered[key]


def load_toolbox(organization_id: str, agent_id: str, version: int | None = None) -> Toolbox:
    """Given no version, the pinned one or else the live agent."""
    # Every edit raises the revision, so reading it would make every toolbox stale.
    agents = live_agents().defer("customer__organization__revision")
    agent = found(agents.filter(organization_id=organization_id), agent_id, "Agent")
    resolved = resolve_agent(agent, version)
    tools = {tool.name: _compile_in(resolved, tool, agent) for tool in resolved.tools}
    if built_in := transfer_tool(agent, resolved.agent):
        tools.setdefault(TRANSFER_TOOL, built_in)
    if any(tool.may_use_speech for tool in tools.values()):
        # Here on a thread, since an import on the event loop would hold up every call.
        load_libraries(resolved.agent.region())
    toolbox = pack_toolbox(
        agent.organization_id, agent.customer_id, agent.id, resolved.agent, tools
    )
    return replace(toolbox, version=resolved.version)


def pack_toolbox(
    organization_id: str,
    customer_id: str,
    agent_id: str,
    agent: AgentSpec,
    tools: Mapping[str, CompiledTool],
) -> Toolbox:
    signed = [t for t in tools.values() if t.callback_url or t.spec.traits.is_signed]
    secrets = open_signing_secrets(organization_id) if signed else ()
    has_own = customer_id and any(tool.signs_as_customer for tool in signed)
    own = open_signing_secrets(organization_id, customer_id) if has_own else ()
    return Toolbox(organization_id, customer_id, agent_id, agent, tools, secrets, own)


def signs_as_customer(is_saved_by_member: bool, kind: str, agent: Agent | None) -> bool:
    """The organization's secret signs only when admins chose both the tool and its address."""
    uses_callback = not traits_of(kind).has_endpoint
    return is_saved_by_member or bool(uses_callback and agent and agent.is_callback_set_by_member)


def compile_tool(tool: Tool, agent: Agent | None) -> CompiledTool:
    spec, connection, bound = tool.spec, tool.connection, None
    if names := needed_fields(tool.fields):
        return _disable(tool, explain_unreadable("This tool", names))
    if spec.uses_slot:
        if agent is None:
            return _disable(tool, "Only an agent's connection can fill this tool's slot")
        try:
            spec, bound = fill_slot(spec, agent, is_approved=tool.is_approved)
        except Conflict as unfilled:
            return _disable(tool, unfilled.message)
        connection = bound
    callback_url = (
        agent.spec.tool_callback_url if agent and not traits_of(tool.kind).has_endpoint else ""
    )
    connected = connection and (connection.id, connection.updated_at)
    is_members = tool.is_saved_by_member or bool(bound and bound.is_url_set_by_member)
    is_customers = signs_as_customer(is_members, tool.kind, agent)
    # A version's copy of a tool has its own revision, and may have another connection.
    key = (tool.id, tool.revision, tool.verified_at, connected, callback_url, is_customers)
    if (compiled := _compiled.get(key)) is None:
        try:
            credential = connection.open() if connection else None
        except Conflict as unreadable:
            return _disable(tool, unreadable.message)
        compiled = CompiledTool(
            spec,
            tool.id,
            tool.is_shared,
            credential,
            callback_url,
            is_customers,
            bound_id=bound.id if bound else None,
        )
        _compiled[key] = compiled
    return compiled


def transfer_tool(agent: Agent, spec: AgentSpec) -> CompiledTool | None:
    """`spec` is the agent as its calls run it, live or from a version."""
    transfers = spec.transfers
    if not transfers or Feature.IVR_CALL_TRANSFER not in agent.customer.active_features:
        return None
    answer = partial(answer_transfer, transfers)
    return CompiledTool(transfer_spec(transfers), TRANSFER_TOOL, built_in=answer)


def _compile_in(resolved: ResolvedAgent, tool: Tool, agent: Agent) -> CompiledTool:
    if tool.id in resolved.stranded:
        detail = "The connection that this version uses has been deleted, or no longer fits it"
        return _disable(tool, detail)
    if resolved.unreadable:
        return _disable(tool, explain_unreadable("This agent", resolved.unreadable))
    return compile_tool(tool, agent)


def _disable(tool: Tool, detail: str) -> CompiledTool:
    """The tool stays listed but always fails, since it lacks its credential or a safeguard."""
    fault: tuple[ErrorCode, str] = ("integration_unavailable", detail)
    return CompiledTool(tool.spec, tool.id, tool.is_shared, fault=fault)


T = TypeVar("T")

_Entry = tuple[int, asyncio.Task[Snapshot[T]]]

_KEPT = 2048


class _Cache(Generic[T]):
    """Checks an entry when the revision changes, and reloads it only if its own rows have changed.

    Either is done once, however many callers ask for it.
    """

    def __init__(self, query: Query, load: Callable[..., T]) -> None:
        self._query, self._load = query, load
        self._entries = BoundedCache[tuple[Any, ...], _Entry[T]](_KEPT)

    async def get(self, key: tuple[Any, ...], revision: int) -> T:
        entry = self._entries.get(key)
        if entry is None or entry[0] != revision:
            # The revision was read first, so what is loaded is at least that new.
            entry = (revision, asyncio.create_task(self._reload(key, entry)))
            self._entries.put(key, entry)
        try:
            return (entry[1].result() if entry[1].done() else await asyncio.shield(entry[1])).value
        except Exception:
            self._entries.discard(key)
            raise

    async def _reload(self, key: tuple[Any, ...], stale: _Entry[T] | None) -> Snapshot[T]:
        """Holds the stale entry meanwhile, so that unchanged tools aren't compiled again."""
        kept = None
        if stale and stale[1].done() and not (stale[1].cancelled() or stale[1].exception()):
            kept = stale[1].result()
        snapshot: Snapshot[T] = await self._query(self._refresh, key, kept)
        return snapshot

    def _refresh(self, key: tuple[Any, ...], kept: Snapshot[T] | None) -> Snapshot[T]:
        return kept if kept and kept.is_current() else take_snapshot(self._load, *key)


class Catalog:
    """Caches actors and toolboxes. Each use checks the organization's revision first."""

    def __init__(self, query: Query) -> None:
        self._query = query
        self.revisions = Lookup(partial(select_by_id, Organization, "revision"), missing=-1)
        self._organizations = BoundedCache[str, str](_KEPT)
        self._actors = _Cache(query, authenticate)
        self._toolboxes = _Cache(query, load_toolbox)

    async def admit(self, token: str) -> tuple[Actor, int]:
        """The token's actor as of now, and its organization's revision."""
        if (organization_id := self._organizations.get(token)) is None:
            organization_id = (await self._query(authenticate, token)).organization_id
            self._organizations.put(token, organization_id)
        revision = await self.revisions.read(organization_id)
        actor = await self._actors.get((token,), revision)
        if actor.expires_at is not None and actor.expires_at <= time.time():
            actor = await self._query(authenticate, token)
        return actor, revision

    async def toolbox(
        self, actor: Actor, agent_id: str, version: int | None = None, revision: int | None = None
    ) -> Toolbox:
        """`revision` saves reading it again when `admit` has just done so."""
        if revision is None:
            revision = await self.revisions.read(actor.organization_id)
        toolbox = await self._toolboxes.get((actor.organization_id, agent_id, None), revision)
        if not actor.sees_agent(toolbox.organization_id, toolbox.customer_id, toolbox.agent_id):
            raise NotFound("Agent not found")
        if version is None:
            return toolbox
        return await self._toolboxes.get((actor.organization_id, agent_id, version), revision)
