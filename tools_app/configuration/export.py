"""Things as a document's entries. Their fields come from the specs, with no list to keep."""

from collections.abc import Iterable
from contextlib import suppress

from agents_app.models import Agent
from oktivo.accounts.access import Actor, Scope
from oktivo.accounts.models import Customer
from oktivo.connections.models import Connection
from oktivo.core.api_model import ApiModel, without
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject, json_text
from oktivo.core.origins import origin_of
from oktivo.core.redaction import MASK
from oktivo.core.schema import repair_schema
from oktivo.core.spec import HeaderRow, ToolSpec, implied_defaults
from oktivo.core.stored import require_readable
from oktivo.db.pacing import paced, postpone_long_collections
from tools_app.configuration.inventory import Inventory
from tools_app.configuration.secrets import mask_request, show_auth, stands_for_secret
from tools_app.credentials import attached_connection
from tools_app.models import McpServer, Tool
from tools_app.validation import address_of
from tools_app.variables import secret_variables
from tools_app.versions import resolve_agent


@postpone_long_collections()
def export_config(actor: Actor) -> JsonObject:
    actor.require(Scope.TOOLS_READ)
    actor.require(Scope.AGENTS_READ)
    things = Inventory(actor)
    things.require_unique_names()
    agents, tools = things.agents.by_id.values(), things.tools.by_id.values()
    rows: list[Agent | Tool] = [*agents, *tools]
    for row in rows:
        require_readable(row.name, row.fields)
    sections = {
        "customers": map(describe_customer, things.customers.by_id.values()),
        "connections": (describe_connection(things, c) for c in things.connections.by_id.values()),
        "mcpServers": (describe_server(things, each) for each in things.servers.by_id.values()),
        "sharedTools": (describe_tool(things, tool) for tool in things.shared),
        "agents": (describe_agent(things, agent) | _toolset(things, agent) for agent in agents),
    }
    return _filled({name: _in_order(paced(entries)) for name, entries in sections.items()})


def describe_customer(customer: Customer) -> JsonObject:
    return {"name": customer.name, "features": sorted(customer.active_features)}


def describe_connection(things: Inventory, connection: Connection) -> JsonObject:
    implied = [origin_of(connection.base_url)] if connection.base_url else []
    entry = {
        "name": connection.name,
        "customer": name_customer(things, connection.customer_id),
        "baseUrl": connection.base_url,
        "origins": [] if connection.origins == implied else connection.origins,
        "auth": show_auth(connection.public_auth),
    }
    return _filled(entry)


def describe_server(things: Inventory, server: McpServer) -> JsonObject:
    entry = {
        "name": server.name,
        "customer": name_customer(things, server.customer_id),
        "url": server.url,
        "headers": [_off_default(HeaderRow.model_validate(row)) for row in server.headers],
    }
    return _filled(entry) | _credential(things, server)


def describe_tool(things: Inventory, tool: Tool) -> JsonObject:
    spec, whole = tool.spec, tool.spec.to_json()
    fields, implied = _off_default(spec), implied_defaults(whole)
    fields = {
        name: value if name in implied else fields[name]
        for name, value in whole.items()
        if (value != implied[name] if name in implied else name in fields)
    }
    if schema := _shorten_schema(spec):
        fields["parameterSchema"] = schema
    else:
        fields.pop("parameterSchema", None)
    fields = without(mask_request(spec, fields), frozenset({"parentToolId"}))
    parent = things.tools.by_id.get(tool.parent_id or "")
    place = {
        "toolName": tool.name,
        "customer": name_customer(things, tool.customer_id) if tool.is_shared else None,
        "openToAll": tool.is_open_to_all,
        "parent": parent.name if parent else None,
    }
    if server := things.servers.by_id.get(tool.mcp_server_id or ""):
        remote = without(fields["mcp"], frozenset({"serverId"}))
        own = without(fields, frozenset(address_of(server)))
        return _filled(place) | own | {"mcp": {"server": server.name, **remote}}
    return _filled(place) | fields | _credential(things, tool)


def describe_agent(things: Inventory, agent: Agent) -> JsonObject:
    """Without its tools and links."""
    fields, spec, customer_id = _off_default(agent.spec), agent.spec, agent.customer_id
    if spec.variables:
        hidden = list_secret_variables(things, agent)
        fields["variables"] = {k: MASK if k in hidden else v for k, v in spec.variables.items()}
    if spec.connections:
        fields["connections"] = {
            slot: refer_to(things, connection_id, customer_id)
            for slot, connection_id in spec.connections.items()
        }
    if spec.model and fields["model"].pop("connectionId", None) and agent.model_connection_id:
        fields["model"]["connection"] = refer_to(things, agent.model_connection_id, customer_id)
    return {"name": agent.name, "customer": name_customer(things, customer_id), **fields}


def list_secret_variables(things: Inventory, agent: Agent) -> set[str]:
    if not (variables := agent.spec.variables):
        return set()
    pinned = resolve_agent(agent).tools if agent.live_version else []
    # A stored `${NAME}` would draw that variable out of the environment of whoever applies it.
    stand_ins = {name for name, value in variables.items() if stands_for_secret(value)}
    return secret_variables(agent, [*things.tools_of(agent), *pinned]) | stand_ins


def name_customer(things: Inventory, customer_id: str | None) -> str | None:
    customer = things.customers.by_id.get(customer_id or "")
    return customer.name if customer else None


def refer_to(things: Inventory, connection_id: str, customer_id: str | None) -> Json:
    """How that customer's tool or agent names a connection."""
    if (connection := things.connections.by_id.get(connection_id)) is None:
        # It is the organization's, and its name may tell a member of another customer.
        return MASK
    is_hidden = connection.customer_id != customer_id and things.connections.has(
        customer_id, connection.name
    )
    return {"organization": connection.name} if is_hidden else connection.name


def _shorten_schema(spec: ToolSpec) -> JsonObject:
    """Without what a save would add back, and empty if that is all there is."""
    schema = spec.parameter_schema
    added = {"properties": {}, "required": [], "additionalProperties": False}
    short = {key: value for key, value in schema.items() if added.get(key, ...) != value}
    # A stored schema that today's checks refuse is given whole.
    with suppress(Invalid):
        if json_text(repair_schema(short, strict=spec.strict)) == json_text(schema):
            return {} if short == {"type": "object"} else short
    return schema


def _credential(things: Inventory, owner: Tool | McpServer) -> JsonObject:
    if attached := attached_connection(owner):
        return {"connection": refer_to(things, attached.id, owner.customer_id)}
    return {"auth": show_auth(owner.connection.public_auth)} if owner.connection else {}


def _toolset(things: Inventory, agent: Agent) -> JsonObject:
    tools = _in_order(describe_tool(things, tool) for tool in things.inline[agent.id])
    return _filled({"linkedTools": sorted(things.links[agent.id]), "tools": tools})


def _off_default(model: ApiModel) -> JsonObject:
    return model.model_dump(mode="json", exclude_defaults=True)


def _filled(entry: JsonObject) -> JsonObject:
    return {name: value for name, value in entry.items() if value}


def _in_order(entries: Iterable[JsonObject]) -> list[JsonObject]:
    return sorted(entries, key=lambda e: (e.get("customer") or "", e.get("name") or e["toolName"]))
