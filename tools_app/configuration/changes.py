"""What an apply changes: the difference between the setup before it and after it."""

from dataclasses import dataclass
from difflib import unified_diff
from typing import Literal

from pydantic import Field

from oktivo.connections.models import Connection
from oktivo.core.api_model import ApiModel
from oktivo.core.config_document import write_yaml
from oktivo.core.jsonvalue import JsonObject, json_text
from oktivo.core.redaction import MASK
from oktivo.core.spec import TEMPLATE_FIELDS
from oktivo.db.pacing import paced
from tools_app.configuration import export
from tools_app.configuration.inventory import Inventory, Thing
from tools_app.credentials import named_secrets_of
from tools_app.models import Tool

Kind = Literal["customer", "connection", "mcpServer", "tool", "agent", "link"]


class ConfigChange(ApiModel):
    action: Literal["create", "update", "delete"]
    kind: Kind
    name: str = Field(description="A link has its tool's name")
    customer: str | None
    agent: str | None = Field(description="That of an inline tool or a link")
    diff: list[str] = Field(description="Lines of YAML, each after a +, a - or a space")


@dataclass(frozen=True, slots=True)
class State:
    kind: Kind
    name: str
    customer: str | None
    agent: str | None
    entry: JsonObject
    # What the entry doesn't show, to compare by.
    hidden: object = None
    row: Thing | None = None

    def equals(self, other: "State") -> bool:
        # As text, since Python treats 1 as True and ignores the order of parameters.
        return json_text(self.entry) == json_text(other.entry) and self.hidden == other.hidden


def read_states(things: Inventory, earlier: dict[str, State] | None = None) -> dict[str, State]:
    """By id, in the order that a document is applied in.

    Describing is most of the work, so a tool or agent that wasn't saved keeps its `earlier` state.
    """
    states = {
        row.id: State("customer", row.name, None, None, export.describe_customer(row))
        for row in things.customers.by_id.values()
    }

    def add(kind: Kind, row: Thing, entry: JsonObject, hidden: object, agent: str = "") -> None:
        customer = export.name_customer(things, getattr(row, "customer_id", None))
        states[row.id] = State(kind, row.name, customer, agent or None, entry, hidden, row)

    def keep(row: Thing, hidden: object) -> bool:
        if earlier and (state := earlier.get(row.id)) and state.hidden == hidden:
            states[row.id] = state
        return row.id in states

    def add_tool(tool: Tool, agent: str = "") -> None:
        if not keep(tool, tool.revision):
            add("tool", tool, export.describe_tool(things, tool), tool.revision, agent)

    for each in things.connections.by_id.values():
        add("connection", each, export.describe_connection(things, each), read_secrets(each))
    for server in things.servers.by_id.values():
        is_own = server.connection and server.connection.is_private
        hidden = read_secrets(server.connection) if is_own else None
        add("mcpServer", server, export.describe_server(things, server), hidden)
    for tool in paced(things.shared):
        add_tool(tool)
    for agent in paced(things.agents.by_id.values()):
        if not keep(agent, fields := json_text(agent.fields)):
            add("agent", agent, export.describe_agent(things, agent), fields)
        for tool in paced(things.inline[agent.id]):
            add_tool(tool, agent.name)
        customer = states[agent.id].customer
        for name, tool_id in things.links[agent.id].items():
            states[f"{agent.id} {tool_id}"] = State("link", name, customer, agent.name, {})
    return states


def read_secrets(connection: Connection | None) -> object:
    return connection.open().auth if connection else None


def compare_states(before: dict[str, State], after: dict[str, State]) -> list[ConfigChange]:
    changes = []
    for key, state in paced((after | {k: v for k, v in before.items() if k not in after}).items()):
        old, new = before.get(key), after.get(key)
        if old and new and (old is new or old.equals(new)):
            continue
        changes.append(
            ConfigChange.model_construct(
                action="update" if old and new else "create" if new else "delete",
                kind=state.kind,
                name=state.name,
                customer=state.customer,
                agent=state.agent,
                diff=_diff(_mask_as(new, old.entry) if old else {}, new.entry)
                if new and new.entry
                else [],
            )
        )
    return changes


def _mask_as(new: State, old: JsonObject) -> JsonObject:
    """A value that this apply makes a secret isn't shown as the one that it replaces."""
    if isinstance(new.row, Tool):
        secrets = named_secrets_of(new.row)
        return old | {name: secrets.json(old[name]) for name in TEMPLATE_FIELDS if name in old}
    had, now = old.get("variables", {}), new.entry.get("variables", {})
    masked = {name: MASK if now.get(name) == MASK else value for name, value in had.items()}
    return old | {"variables": masked} if had else old


def _diff(before: JsonObject, after: JsonObject) -> list[str]:
    old = write_yaml(before).splitlines() if before else []
    lines = list(unified_diff(old, write_yaml(after).splitlines(), n=2, lineterm=""))[3:]
    return [" …" if line.startswith("@@") else line for line in lines] or [
        " (A secret, or another value that isn't exported, changes)"
    ]
