"""All that an actor may configure, read in a few queries, and found by name."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar
from unicodedata import normalize

from django.db.models import QuerySet

from agents_app.models import Agent
from agents_app.selectors import list_agents
from oktivo.accounts.access import Actor
from oktivo.accounts.models import Customer
from oktivo.accounts.selectors import list_customers
from oktivo.connections.models import Connection
from oktivo.connections.selectors import list_own_connections
from oktivo.core.errors import Conflict, Invalid
from oktivo.db.pacing import paced
from tools_app.mcp_servers.selectors import list_servers
from tools_app.models import McpServer, Tool
from tools_app.selectors import list_links, list_tools

Thing = Customer | Connection | McpServer | Tool | Agent
T = TypeVar("T", bound=Thing)

_ROWS_PER_FETCH = 100


def scope_of(thing: Thing) -> str | None:
    """The id of the customer or agent within which its name counts."""
    if isinstance(thing, Customer):
        return None
    return thing.agent_id if isinstance(thing, Tool) else thing.customer_id


def _fold(name: str) -> str:
    return " ".join(normalize("NFKC", name).casefold().split())


class Index(Generic[T]):
    def __init__(self, plural: str, rows: Iterable[T]) -> None:
        self._plural = plural
        self.by_id: dict[str, T] = {}
        self._ids: dict[tuple[str | None, str], set[str]] = defaultdict(set)
        for row in paced(rows.iterator(_ROWS_PER_FETCH) if isinstance(rows, QuerySet) else rows):
            self.add(row)
        self._spellings = {(scope, _fold(name)): name for scope, name in self._ids}

    def add(self, row: T) -> T:
        self.by_id[row.id] = row
        self._ids[scope_of(row), row.name].add(row.id)
        return row

    def has(self, scope: str | None, name: str) -> bool:
        return (scope, name) in self._ids

    def find(self, scope: str | None, name: str) -> T | None:
        ids = self._ids.get((scope, name), ())
        if len(ids) > 1:
            raise Conflict(self._explain(name, ids))
        return next((self.by_id[each] for each in ids), None)

    def find_to_save(self, scope: str | None, name: str) -> T | None:
        """Refuses a new name that only looks like one that was there, as after a paste."""
        found, alike = self.find(scope, name), self._spellings.get((scope, _fold(name)))
        if alike and not found:
            problem = f"This differs from {alike} only in case or unseen characters: retype it"
            raise Invalid.about("name", problem)
        return found

    def list_clashes(self) -> list[str]:
        return [self._explain(name, ids) for (_, name), ids in self._ids.items() if len(ids) > 1]

    def _explain(self, name: str, ids: Iterable[str]) -> str:
        listed = ", ".join(sorted(ids))
        return f"Several {self._plural} are named {name} ({listed}): give each its own name"


def _read_again(tools: QuerySet[Tool], had: dict[str, Tool]) -> list[Tool]:
    revisions = dict(tools.values_list("id", "revision"))
    kept = {key: tool for key, tool in had.items() if tool.revision == revisions.get(key)}
    rows = kept | tools.in_bulk(revisions.keys() - kept.keys())
    return [rows[key] for key in revisions]


class Inventory:
    def __init__(self, actor: Actor, earlier: "Inventory | None" = None) -> None:
        """Reading tools is most of the work, so one at its `earlier` revision isn't read again."""
        actor.require_whole_customer()
        self.actor = actor
        self.customers = Index("customers", list_customers(actor))
        self.connections = Index("connections", list_own_connections(actor))
        servers = list_servers(actor).defer("listing", "pending_listing")
        self.servers = Index("MCP servers", actor.owned(servers))
        self.agents = Index("agents", list_agents(actor))
        # A member's has the organization-wide tools that they may link, but not change.
        tools = list_tools(actor).order_by("id")
        self.tools: Index[Tool] = Index(
            "tools", _read_again(tools, earlier.tools.by_id) if earlier else tools
        )
        self.inline: dict[str | None, list[Tool]] = defaultdict(list)
        for tool in self.tools.by_id.values():
            self.inline[tool.agent_id].append(tool)
        self.shared = [t for t in self.inline.pop(None, []) if actor.can_change(t.customer_id)]
        # By agent, its shared tools' ids by name.
        self.links: dict[str, dict[str, str]] = defaultdict(dict)
        for agent_id, name, tool_id in list_links(actor).values_list("agent", "tool__name", "tool"):
            self.links[agent_id][name] = tool_id

    def tools_of(self, agent: Agent) -> list[Tool]:
        linked = map(self.tools.by_id.get, self.links[agent.id].values())
        return [*self.inline[agent.id], *filter(None, linked)]

    def require_unique_names(self) -> None:
        indexes = (self.customers, self.connections, self.servers, self.agents)
        if clashes := [clash for index in indexes for clash in index.list_clashes()]:
            raise Conflict(". ".join(clashes))
