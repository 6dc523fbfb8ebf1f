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
from oktivo.connections.encryption import digest
from oktivo.connections.signing_secrets import SigningSecrets, open_signing_secrets
from oktivo.connections.token_requests import client_credentials
from oktivo.core.agent import AgentSpec
from oktivo.core.arguments import ArgumentChecker
from oktivo.core.auth import NO_AUTH, SECRET_NEEDED, Auth, Credential
from oktivo.core.bounded_cache import BoundedCache
from oktivo.core.checks import placeholders_of
from oktivo.core.credential_detection import credentials_in_body
from oktivo.core.errors import Conflict, NotFound
from oktivo.core.fingerprints import counted_fields
from oktivo.core.jsonvalue import Json, JsonObject, dump_json
from oktivo.core.kinds import traits_of
from oktivo.core.placeholders import Placeholder
from oktivo.core.read_back import ReadBackLine
from oktivo.core.redaction import Redactor
from oktivo.core.replies import ReplyShaper
from oktivo.core.request import RequestTemplate
from oktivo.core.results import ErrorCode
from oktivo.core.rules import RuleSet
from oktivo.core.sensitive import Sensitive
from oktivo.core.spec import ToolSpec
from oktivo.core.speech import load_libraries
from oktivo.core.stored import explain_unreadable, needed_fields
from oktivo.core.transfers import TRANSFER_TOOL, answer_transfer, transfer_spec
from oktivo.db.fast_reads import Lookup, select_by_id
from oktivo.db.snapshots import Snapshot, take_snapshot
from oktivo.db.threads import Query
from tools_app.bindings import fill_slot
from tools_app.models import Tool
from tools_app.versions import ResolvedAgent, resolve_agent


# Compared by identity: an edit or a passed test makes a new one.
@dataclass(frozen=True, eq=False)
class CompiledTool:
    """A tool as `invoke` takes it: parsed once, with its credential, and tied to no row."""

    spec: ToolSpec
    id: str = ""
    is_shared: bool = False
    credential: Credential | None = None
    # Where the agent has its local tools answered, if it does.
    callback_url: str = ""
    # Whether the calling customer's secret signs it, in place of the organization's.
    signs_as_customer: bool = False
    # Answers a tool that is built into Oktivo.
    built_in: Callable[[JsonObject], Json] | None = None
    # Why every call of it fails, if it can't be run at all.
    fault: tuple[ErrorCode, str] | None = None
    # The connection that fills its slot. `spec` then has the base URL that calls go to.
    bound_id: str | None = None

    def __post_init__(self) -> None:
        if self.spec.sends and self.auth.lacks_secret:
            object.__setattr__(self, "fault", ("integration_unavailable", SECRET_NEEDED))

    @property
    def is_absent(self) -> bool:
        return self.fault is not None and self.fault[0] == "tool_not_found"

    @cached_property
    def wire_spec(self) -> ToolSpec:
        """What is really sent: a local tool with a callback goes there as a function."""
        if self.spec.traits.has_endpoint:
            return self.spec
        wire = {"base_url": self.callback_url, "path": "", "query": (), "headers": ()}
        return self.spec.model_copy(
            update={**wire, "kind": "function" if self.callback_url else self.spec.kind}
        )

    @cached_property
    def checker(self) -> ArgumentChecker:
        return ArgumentChecker(self.spec)

    @cached_property
    def template(self) -> RequestTemplate | None:
        spec = self.wire_spec
        return RequestTemplate(spec) if spec.sends else None

    @cached_property
    def read_back(self) -> ReadBackLine | None:
        return ReadBackLine(self.spec) if self.spec.read_back else None

    @cached_property
    def may_use_speech(self) -> bool:
        """Judged by its text, so that a tool which is never called needn't be parsed."""
        text = self.spec.model_dump_json()
        return bool(self.spec.read_back) or '"x-type"' in text or "spoken" in text

    @cached_property
    def shaper(self) -> ReplyShaper:
        return ReplyShaper(self.wire_spec)

    @cached_property
    def rules(self) -> RuleSet:
        return RuleSet("requires", self.spec.requires, self.spec)

    @cached_property
    def judged(self) -> tuple[Placeholder, ...]:
        """The placeholders in its expressions."""
        return (*self.rules.placeholders, *self.shaper.placeholders)

    @cached_property
    def needs_bindings(self) -> bool:
        """Whether an expression or a limit needs the call's values, or to know the caller."""
        return bool(self.rules or self.shaper.needs_bindings or self.spec.max_calls_per_caller)

    @cached_property
    def auth(self) -> Auth:
        return (
            self.credential.auth if self.credential and self.spec.traits.has_endpoint else NO_AUTH
        )

    @cached_property
    def redactor(self) -> Redactor:
        auth = self.auth
        encoded = client_credentials(auth) if auth.client_secret else []
        typed = [value for _, value in credentials_in_body(self.spec)]
        return Redactor([*auth.secret_values(), *encoded, *typed])

    @cached_property
    def sensitive(self) -> Sensitive:
        return Sensitive(self.spec.sensitive_params, common=self.spec.auto_mask)

    @cached_property
    def renamed_sensitive(self) -> Sensitive:
        """The names that `responseFields` gives to sensitive keys."""
        return Sensitive(self.shaper.renamed(self.sensitive.covers))

    @cached_property
    def placeholders(self) -> tuple[Placeholder, ...]:
        return self.template.placeholders if self.template else placeholders_of(self.wire_spec)

    @cached_property
    def sources(self) -> frozenset[str]:
        said = self.read_back.placeholders if self.read_back else ()
        return frozenset(
            placeholder.source for placeholder in (*self.placeholders, *said, *self.judged)
        )

    @cached_property
    def vault_names(self) -> list[str]:
        return [p.path[1] for p in self.placeholders if p.source == "user" and p.path[0] == "creds"]

    @cached_property
    def reads_conversation(self) -> bool:
        shows_user = self.spec.traits.sends_user or self.spec.mock
        return (
            shows_user or self.needs_bindings or bool(self.sources & {"user", "variable", "saved"})
        )

    @cached_property
    def masks_values(self) -> bool:
        """Whether the request that is shown must be built apart from the one that is sent."""
        return bool(self.spec.sensitive_params) or any(p.is_secret for p in self.placeholders)

    @cached_property
    def is_write(self) -> bool:
        return self.template is not None and self.spec.effect != "read"

    @cached_property
    def runs_once(self) -> bool:
        """Whether repeats are suppressed. Reads, mocks and local tools always run."""
        return self.is_write and self.spec.traits.has_endpoint

    @cached_property
    def takes_claim(self) -> bool:
        return self.runs_once or self.spec.requires_confirmation or bool(self.spec.read_back)

    @cached_property
    def origin_key(self) -> str:
        return digest(self.template.origin if self.template and self.runs_once else "")

    @cached_property
    def fingerprint(self) -> str:
        bound = [self.bound_id] if self.bound_id else []
        return digest(self.id, counted_fields(self.wire_spec), self.auth.whole(), *bound)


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

    async def reload(self, toolbox: Toolbox) -> Toolbox:
        """The same agent and version as of now, for work that outlasts its request."""
        key = toolbox.organization_id, toolbox.agent_id, toolbox.version
        return await self._toolboxes.get(key, await self.revisions.read(toolbox.organization_id))
