"""Turns a document's entries into the actions that any other save goes through."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, Self

from django.db import transaction
from pydantic import ConfigDict

from agents_app.actions import create_agent, update_agent
from agents_app.models import Agent
from oktivo.accounts.actions import CustomerFields, create_customer, update_customer
from oktivo.accounts.selectors import get_organization
from oktivo.connections.actions import create_connection
from oktivo.connections.models import Connection
from oktivo.core.agent import AgentSpec
from oktivo.core.api_model import ApiModel, Name, without
from oktivo.core.auth import NO_AUTH
from oktivo.core.config_document import (
    NULL_AS_EMPTY,
    ConfigDocument,
    Entries,
    read_environment_name,
)
from oktivo.core.errors import Invalid, NotFound, Refusal
from oktivo.core.jsonvalue import Json, JsonObject, json_text
from oktivo.core.redaction import MASK
from oktivo.core.spec import ToolSpec
from oktivo.db.pacing import paced
from tools_app.access import may_have
from tools_app.actions.connections import change_connection
from tools_app.actions.links import set_links
from tools_app.actions.tools import create_tool, delete_tool, switch_tool, update_tool
from tools_app.bindings import slot_warnings
from tools_app.configuration import export
from tools_app.configuration.changes import State, read_secrets
from tools_app.configuration.inventory import Inventory
from tools_app.configuration.secrets import complete_auth, stands_for_secret, unmask_request
from tools_app.credentials import attached_connection
from tools_app.mcp_servers.actions import add_server, update_server
from tools_app.mcp_servers.discovery import NOT_ASKED, Discovery
from tools_app.mcp_servers.validation import ServerPlan, plan_server
from tools_app.models import McpServer, Tool
from tools_app.validation import address_of

# What the document calls the fields that hold an id in the API.
_RENAMED = {
    "connectionId": "connection",
    "customerUID": "customer",
    "parentToolId": "parent",
    "serverId": "server",
}


@dataclass(frozen=True, slots=True)
class ApplyOptions:
    dry_run: bool
    prune: bool
    revision: int | None
    # What each new MCP server offers, by the path of its entry.
    listings: dict[str, Discovery] = field(default_factory=dict)


@dataclass
class ListingsNeeded(Exception):
    """These new MCP servers must be asked for their tools, and the document then written again."""

    plans: dict[str, ServerPlan]


class _EntryFields(ApiModel):
    """The fields of an entry that aren't its spec's."""

    customer: Name | None = None

    @classmethod
    def split(cls, entry: JsonObject) -> tuple[Self, JsonObject]:
        """These fields, and the rest."""
        if name := min(_RENAMED.keys() & entry.keys(), default=""):
            raise Invalid(f"A file has names, not ids: write {_RENAMED[name]} in place of {name}")
        own = frozenset(each.alias or name for name, each in cls.model_fields.items())
        return cls.parse({name: entry[name] for name in own & entry.keys()}), without(entry, own)


class _ConnectionEntry(_EntryFields):
    name: Name
    base_url: Json = None
    origins: Json = None
    auth: Json = None


class _ServerEntry(_EntryFields):
    name: Name
    url: Json = None
    headers: Json = None
    connection: Json = None
    auth: Json = None


class _ToolEntry(_EntryFields):
    tool_name: Name
    open_to_all: bool = False
    parent: Name | None = None
    connection: Json = None
    auth: Json = None


class _Remote(ApiModel):
    model_config = ConfigDict(extra="allow")

    server: Name


class _AgentEntry(_EntryFields):
    name: Name
    linked_tools: Annotated[tuple[Name, ...], NULL_AS_EMPTY] = ()
    tools: Entries = ()


@contextmanager
def located(path: str) -> Iterator[None]:
    """Names a refusal's fields by their paths in the document."""
    try:
        yield
    except Refusal as refusal:
        errors = {}
        for name, problems in (refusal.errors or {"": [refusal.message]}).items():
            steps = [_RENAMED.get(step, step) for step in name.split(".") if step]
            errors[".".join([path, *steps])] = problems
        first, [problem, *_] = next(iter(errors.items()))
        # It is the document that is wrong, not the address that it was sent to.
        kind = Invalid if isinstance(refusal, NotFound) else type(refusal)
        raise kind(f"{first}: {problem}", errors) from None


class DocumentWriter:
    def __init__(self, things: Inventory, before: dict[str, State], options: ApplyOptions) -> None:
        self._things, self._before, self._options = things, before, options
        self._actor = things.actor
        self.warnings: list[str] = []
        self._seen: set[tuple[str, str | None, str]] = set()
        self._unasked: dict[str, ServerPlan] = {}
        # The ids of the tools that the document has, and of those that it only refers to.
        self._listed: set[str] = set()
        self._needed: set[str] = set()
        self._prunable = list(things.shared)

    def write(self, document: ConfigDocument) -> None:
        for name, write, entries in (
            ("customers", self._write_customer, document.customers),
            ("connections", self._write_connection, document.connections),
        ):
            for index, entry in paced(enumerate(entries)):
                with located(f"{name}.{index}"):
                    write(entry)
        for index, entry in enumerate(document.mcp_servers):
            with located(path := f"mcpServers.{index}"):
                self._write_server(path, entry)
        if self._unasked:
            raise ListingsNeeded(self._unasked)
        if document.mcp_servers:
            # A server's change revises its tools.
            self._things.tools = Inventory(self._actor, self._things).tools
        self._write_tools("sharedTools", document.shared_tools, None)
        for index, entry in paced(enumerate(document.agents)):
            with located(f"agents.{index}"):
                self._write_agent(entry)
        if self._options.prune:
            self._prune()

    def _write_customer(self, entry: JsonObject) -> None:
        actor, wanted = self._actor, CustomerFields.parse(entry)
        self._see("customer", None, wanted.name)
        features = get_organization(actor).features if wanted.features is None else wanted.features
        customer = self._things.customers.find_to_save(None, wanted.name)
        if customer is None:
            customer = create_customer(actor, name=wanted.name, features=features)
        elif customer.active_features != set(features):
            customer = update_customer(
                actor, customer_id=customer.id, name=wanted.name, features=features
            )
        self._things.customers.add(customer)
        # An organization-wide actor has every feature that any customer has.
        self._actor = replace(actor, features=actor.features | customer.active_features)

    def _write_connection(self, entry: JsonObject) -> None:
        wanted, things = _ConnectionEntry.parse(entry), self._things
        customer_id = self._find_owner(wanted.customer)
        self._see("connection", customer_id, wanted.name)
        stored = things.connections.find_to_save(customer_id, wanted.name)
        origins = wanted.origins or ([wanted.base_url] if wanted.base_url else [])
        fields = {"baseUrl": wanted.base_url, "origins": origins}
        if wanted.auth is not None or stored is None:
            fields["auth"] = self._read_auth(wanted.name, wanted.auth or {}, stored)
        if stored is None:
            fields |= {"name": wanted.name, "customerUID": customer_id}
            saved = create_connection(self._actor, fields=fields)
        elif self._is_settled(stored.id, entry):
            return
        else:
            with transaction.atomic():
                saved = change_connection(self._actor, connection_id=stored.id, changes=fields)
                self._undo_if_same(saved.id, export.describe_connection(things, saved), saved)
        self._warn_if_unready(things.connections.add(saved).label, saved)

    def _write_server(self, path: str, entry: JsonObject) -> None:
        wanted, things = _ServerEntry.parse(entry), self._things
        customer_id = self._find_owner(wanted.customer)
        self._see("MCP server", customer_id, wanted.name)
        stored = things.servers.find_to_save(customer_id, wanted.name)
        if stored and self._is_settled(stored.id, entry):
            return
        fields = {"name": wanted.name, "url": wanted.url, "headers": wanted.headers or []}
        fields |= self._read_credential(wanted.name, wanted, customer_id, stored)
        if stored:
            with transaction.atomic():
                saved = update_server(self._actor, server_id=stored.id, changes=fields)
                own = None if attached_connection(saved) else saved.connection
                self._undo_if_same(saved.id, export.describe_server(things, saved), own)
        else:
            plan = plan_server(self._actor, fields := {**fields, "customerUID": customer_id})
            found = self._options.listings.get(path)
            if plan.credential and not plan.credential.auth.is_complete:
                found = NOT_ASKED
                self.warnings.append(f"Sync {wanted.name} once it has its credential")
            if found is None:
                self._unasked[path] = plan
                return
            saved = add_server(self._actor, fields=fields, found=found)
        self._warn_if_unready(things.servers.add(saved).name, saved.connection)

    def _write_tools(self, path: str, entries: Sequence[JsonObject], agent: Agent | None) -> None:
        waiting = dict(enumerate(entries))
        while waiting:
            # Parents come first. Tools that wait for each other go on, to be refused.
            names = {str(entry.get("toolName")) for entry in waiting.values()}
            ready = [i for i, entry in waiting.items() if str(entry.get("parent")) not in names]
            for index in paced(ready or list(waiting)):
                with located(f"{path}.{index}"):
                    self._write_tool(waiting.pop(index), agent)

    def _write_tool(self, entry: JsonObject, agent: Agent | None) -> None:
        (wanted, own), things = _ToolEntry.split(entry), self._things
        name, agent_id = wanted.tool_name, agent.id if agent else None
        self._see("tool", agent_id, name)
        stored = things.tools.find(agent_id, name)
        if stored and self._is_settled(stored.id, entry):
            self._keep(stored)
            return
        shown = export.describe_tool(things, stored) if stored else {}
        switch = frozenset({"isActive"})
        is_active = own.get("isActive", True)
        if stored and isinstance(is_active, bool) and _is_same(entry, shown, but=switch):
            # As in any save, a tool that no longer passes the checks can still be switched off.
            self._keep(switch_tool(self._actor, tool_id=stored.id, is_active=is_active))
            return

        customer_id = self._find_owner(wanted.customer)
        customer_id = agent.customer_id if agent and not wanted.customer else customer_id
        own = unmask_request(own, shown, stored.fields if stored else {})
        own |= {"toolName": name, "parentToolId": self._find_parent(wanted.parent, agent, stored)}
        inherited: set[str] = set()
        if own.get("mcp") is not None:
            remote = _Remote.parse(own["mcp"], within="mcp")
            server = self._find_server(remote.server, customer_id)
            own["mcp"] = {**(remote.model_extra or {}), "serverId": server.id}
            inherited = address_of(server).keys() - own.keys()
            customer_id = server.customer_id
        # Parsing gives each field that was left out its default.
        fields = without(ToolSpec.parse(own).to_json(), frozenset(inherited))
        fields |= {"customerUID": customer_id, "openToAll": wanted.open_to_all}
        if not own.get("mcp") or wanted.connection or wanted.auth:
            fields |= self._read_credential(name, wanted, customer_id, stored)
        if stored:
            revision = stored.revision
            tool = update_tool(
                self._actor, tool_id=stored.id, changes=fields, is_effect_confirmed=True
            )
        else:
            revision, tool = 0, create_tool(self._actor, fields={**fields, "agentId": agent_id})
        self._keep(tool)
        if tool.revision != revision:
            self.warnings += [f"{name}: {warning}" for warning in tool.warnings]
            self.warnings += slot_warnings(tool, agent) if agent else []
            if not attached_connection(tool) and not tool.mcp_server_id:
                self._warn_if_unready(name, tool.connection)

    def _write_agent(self, entry: JsonObject) -> None:
        (wanted, own), things, actor = _AgentEntry.split(entry), self._things, self._actor
        customers = things.customers.by_id
        customer_id = self._find_owner(wanted.customer)
        if customer_id is None and len(customers) != 1:
            raise Invalid.missing("customer")
        customer_id = customer_id or next(iter(customers))
        self._see("agent", customer_id, wanted.name)
        agent = things.agents.find_to_save(customer_id, wanted.name)
        is_rebound = False
        if agent is None:
            fields = self._read_agent(wanted.name, own, customer_id, None)
            agent = things.agents.add(create_agent(actor, fields=fields, customer_id=customer_id))
        elif not self._is_settled(agent.id, without(entry, frozenset({"linkedTools", "tools"}))):
            fields, had = self._read_agent(wanted.name, own, customer_id, agent), agent.spec
            agent = update_agent(actor, agent_id=agent.id, changes=fields)
            if agent.fields["availableTools"] != fields["availableTools"]:
                # A first transfer adds its tool to the list, but here the list was given in full.
                agent = update_agent(actor, agent_id=agent.id, changes=fields)
            is_rebound = agent.spec.connections != had.connections
        self._prunable += things.inline[agent.id]
        self._write_tools("tools", wanted.tools, agent)
        self._write_links(agent, wanted.linked_tools)
        for tool in things.tools_of(agent) if is_rebound else ():
            self.warnings += slot_warnings(things.tools.by_id[tool.id], agent)

    def _write_links(self, agent: Agent, names: Sequence[str]) -> None:
        had, wanted = self._things.links[agent.id], {}
        for index, name in enumerate(names):
            tool = self._things.tools.find(None, name)
            if tool and may_have(agent, tool.customer_id):
                wanted[name] = tool.id
            elif name in had:
                wanted[name] = had[name]
            else:
                problem = f"There is no shared tool {name} that this agent's customer may have"
                raise Invalid.about(f"linkedTools.{index}", problem)
        self._needed.update(wanted.values())
        wanted = wanted if self._options.prune else had | wanted
        if wanted != had:
            with located("linkedTools"):
                self.warnings += set_links(self._actor, agent_id=agent.id, tool_ids=wanted.values())
            self._things.links[agent.id] = wanted

    def _prune(self) -> None:
        tools = self._things.tools.by_id
        for tool_id in [*self._listed, *self._needed]:
            # Deleting a parent would delete its children.
            while tool_id in tools and (tool_id := tools[tool_id].parent_id or ""):
                self._needed.add(tool_id)
        for tool in self._prunable:
            if tool.id in self._listed:
                continue
            if tool.id in self._needed:
                self.warnings.append(f"{tool.name} wasn't pruned: the file still refers to it")
                continue
            # It may have gone with its parent.
            with suppress(NotFound):
                delete_tool(self._actor, tool_id=tool.id)

    def _read_agent(
        self, name: str, own: JsonObject, customer_id: str, stored: Agent | None
    ) -> JsonObject:
        fields = {**own, "name": name}
        if isinstance(slots := own.get("connections"), dict):
            bound = stored.spec.connections if stored else {}
            fields["connections"] = {
                slot: self._find_connection(f"connections.{slot}", to, customer_id, bound.get(slot))
                for slot, to in slots.items()
            }
        if isinstance(model := own.get("model"), dict):
            had = stored.model_connection_id if stored else None
            key = self._find_connection(
                "model.connection", model.get("connection"), customer_id, had
            )
            fields["model"] = {"connectionId": key, **without(model, frozenset({"connection"}))}
        if isinstance(variables := own.get("variables") or {}, dict):
            fields["variables"] = self._read_variables(name, variables, stored)
        return AgentSpec.parse(fields).to_json()

    def _read_variables(self, name: str, given: JsonObject, stored: Agent | None) -> JsonObject:
        """A secret one is kept when it is masked or left out. Null removes a value."""
        had = stored.spec.variables if stored else {}
        secret = export.list_secret_variables(self._things, stored) if stored else set()
        variables = {}
        for key, value in (given | {k: MASK for k in had if k in secret - given.keys()}).items():
            self._warn_if_unread(name, value)
            if stands_for_secret(value) and key not in had:
                self.warnings.append(f"{name} lacks its secret variable {key}: enter it")
            elif stands_for_secret(value):
                variables[key] = had[key]
            elif value is not None or (key in had and had[key] is None):
                variables[key] = value
        return variables

    def _read_credential(
        self,
        name: str,
        wanted: _ToolEntry | _ServerEntry,
        customer_id: str | None,
        stored: Tool | McpServer | None,
    ) -> JsonObject:
        attached = attached_connection(stored)
        had = attached.id if attached else None
        chosen = self._find_connection("connection", wanted.connection, customer_id, had)
        if wanted.auth is None:
            return {"connectionId": chosen}
        own = stored.connection if stored and not attached else None
        auth = wanted.auth if chosen else self._read_auth(name, wanted.auth, own)
        return {"connectionId": chosen, "auth": auth}

    def _read_auth(self, name: str, given: Json, stored: Connection | None) -> Json:
        auth = complete_auth(given, stored.open().auth if stored else NO_AUTH)
        if isinstance(given, dict) and isinstance(named := given.get("secrets") or {}, dict):
            for value in (*given.values(), *named.values()):
                self._warn_if_unread(name, value)
        return auth

    def _find_owner(self, name: str | None) -> str | None:
        if name is None:
            return self._actor.customer_id
        if (customer := self._things.customers.find(None, name)) is None:
            raise Invalid.about("customer", f"There is no customer {name}")
        return customer.id

    def _find_connection(
        self, path: str, reference: Json, customer_id: str | None, had: str | None
    ) -> str | None:
        connections = self._things.connections
        match reference:
            case None | "":
                return None
            case str() if reference == MASK and had:
                return had
            case str(name):
                found = connections.find(customer_id, name) or connections.find(None, name)
            case {"organization": str(name)}:
                found = connections.find(None, name)
            case _:
                raise Invalid.about(path, "Give a connection's name")
        if found is None:
            raise Invalid.about(path, f"There is no connection {name} that this may use")
        return found.id

    def _find_server(self, name: str, customer_id: str | None) -> McpServer:
        servers = self._things.servers
        if (server := servers.find(customer_id, name)) is None:
            raise Invalid.about("mcp.server", f"There is no MCP server {name} of this tool's owner")
        return server

    def _find_parent(
        self, name: str | None, agent: Agent | None, stored: Tool | None
    ) -> str | None:
        tools = self._things.tools
        had = stored.parent_id if stored else None
        shown = tools.by_id.get(had or "")
        if name == (shown.name if shown else None):
            return had
        if name is None:
            return None
        parent = (tools.find(agent.id, name) if agent else None) or tools.find(None, name)
        if parent is None:
            raise Invalid.about("parent", f"There is no tool {name}")
        return parent.id

    def _see(self, noun: str, scope: str | None, name: str) -> None:
        if (noun, scope, name) in self._seen:
            raise Invalid(f"The {noun} {name} is in the file twice")
        self._seen.add((noun, scope, name))

    def _keep(self, tool: Tool) -> None:
        self._listed.add(self._things.tools.add(tool).id)

    def _is_settled(self, row_id: str, entry: JsonObject) -> bool:
        """Whether a thing that exists needs no save, as its entry is just what an export gives."""
        state = self._before.get(row_id)
        return state is not None and _is_same(entry, state.entry)

    def _undo_if_same(self, row_id: str, entry: JsonObject, secrets: Connection | None) -> None:
        """These actions audit a save that changes nothing, as one that repeats a secret."""
        before = self._before[row_id]
        transaction.set_rollback(
            before.equals(replace(before, entry=entry, hidden=read_secrets(secrets)))
        )

    def _warn_if_unready(self, name: str, connection: Connection | None) -> None:
        if connection and connection.needs_sign_in:
            self.warnings.append(f"{name} needs its secret, or a sign-in, before calls can use it")

    def _warn_if_unread(self, name: str, value: Json) -> None:
        if variable := read_environment_name(value):
            self.warnings.append(
                f"{name}: ${{{variable}}} was ignored, since only `oktivo apply` fills it in"
            )


def _is_same(entry: JsonObject, shown: JsonObject, but: frozenset[str] = frozenset()) -> bool:
    ours, theirs = ({k: json_text(v) for k, v in without(e, but).items()} for e in (entry, shown))
    return ours == theirs
