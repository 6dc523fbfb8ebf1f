"""What a save would store, checked in full with nothing written. Tests of drafts use it too."""

from dataclasses import dataclass, replace

from agents_app.models import Agent
from agents_app.selectors import get_agent
from oktivo.accounts.access import Actor, Feature, Scope
from oktivo.accounts.selectors import owner_for
from oktivo.connections.encryption import digest
from oktivo.connections.models import Connection
from oktivo.connections.selectors import check_fits
from oktivo.connections.targets import check_target
from oktivo.core.api_model import ApiModel, Name, without
from oktivo.core.auth import Credential
from oktivo.core.checks import parse_tool
from oktivo.core.credential_detection import extract_embedded, keys_in_fixed_params
from oktivo.core.errors import Conflict, Forbidden, Invalid
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.kinds import traits_of
from oktivo.core.spec import ToolSpec
from tools_app.credentials import (
    choose_connection,
    credential_of,
    own_credential,
    refuse_credential,
    with_secrets,
)
from tools_app.history import changed_names
from tools_app.mcp_servers.selectors import get_changeable_server
from tools_app.models import McpServer, Tool
from tools_app.selectors import can_change, get_tool, require_tools

ADD_TO_CONNECTION = (
    "Add it to the connection as a named secret, and write {{secrets.its_name}} in its place"
)
# Ignored when sent, so that what GET returns can be sent back.
_READ_ONLY = frozenset(
    {"toolId", "orgUID", "userId", "isShared", "fullUrl", "signedWith", "warnings"}
    | {"verifiedAt", "createdAt", "updatedAt", "deletedAt"}
)
_PLACEMENT = frozenset({"agentId", "customerUID", "openToAll", "connectionId", "revision"})


class Placement(ApiModel):
    agent_id: Name | None = None
    customer_uid: Name | None = None
    open_to_all: bool = False
    connection_id: Name | None = None
    revision: int | None = None


@dataclass(frozen=True, slots=True)
class ToolPlan:
    spec: ToolSpec
    agent: Agent | None
    customer_id: str | None
    # A connection that many tools may use. Without one, the credential is the tool's own.
    connection: Connection | None
    credential: Credential | None
    server: McpServer | None = None
    # None leaves it as it is.
    is_open_to_all: bool | None = None
    # For a tool with a slot: whether an admin saves this request, or has saved it before.
    is_approved: bool = False

    @property
    def fingerprint(self) -> str:
        """A passed test holds for as long as this stays the same."""
        auth = self.credential.auth.whole() if self.credential else None
        return digest(self.spec.request_fingerprint(), auth)


def plan_tool(actor: Actor, fields: JsonObject, stored: Tool | None = None) -> ToolPlan:
    """`fields` are as the API takes them: a whole tool or, given `stored`, the changes to it.

    A new tool is inline when it has an `agentId`.
    """
    plan, origin = _plan_without_credential(actor, fields, stored)
    if plan.server or not plan.spec.traits.has_endpoint:
        _refuse_fixed_keys(plan, stored)
    if plan.server:
        _refuse_own_address(fields, plan.server)
        return _reconnect(actor, plan, origin, stored, None)
    hidden, secrets = extract_embedded(plan.spec.to_json())
    if slot := plan.spec.connection_slot:
        refuse_credential(fields, stored)
    connection = None if slot else choose_connection(actor, fields, stored, _is_same(plan, stored))
    if slot or connection:
        if secrets:
            field = changed_names(plan.spec.to_json(), hidden)[0]
            raise Invalid.about(field, f"This holds a credential. {ADD_TO_CONNECTION}")
        return _connect(plan, connection, origin) if connection else plan
    if secrets:
        plan, fields = replace(plan, spec=parse_tool(hidden)), with_secrets(fields, secrets)
    return replace(plan, credential=own_credential(fields, origin, stored))


def plan_with_connection(
    actor: Actor, fields: JsonObject, stored: Tool, connection: Connection | None
) -> ToolPlan:
    """As `plan_tool`, with a connection from the tool's own history, which may be private."""
    plan, origin = _plan_without_credential(actor, fields, stored)
    return _reconnect(actor, plan, origin, stored, connection)


def require_revision(tool: Tool, expected: int | None) -> None:
    if expected not in (None, tool.revision):
        raise Conflict(f"Someone else has changed this tool: it is now at revision {tool.revision}")


def require_changeable(actor: Actor, tool: Tool) -> None:
    actor.require(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS)
    if not can_change(actor, tool):
        actor.require_whole_customer()
        raise Forbidden("Only an org admin can change an organization-wide tool")


def address_of(server: McpServer) -> JsonObject:
    """The fields that a server's tools take from it."""
    request = {"method": "POST", "path": "", "query": [], "bodyType": "json"}
    return {**request, "baseUrl": server.url, "headers": server.headers}


def _plan_without_credential(
    actor: Actor, fields: JsonObject, stored: Tool | None
) -> tuple[ToolPlan, str]:
    """The plan so far, and its origin."""
    actor.require(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS)
    if stored:
        require_changeable(actor, stored)
    placement = Placement.parse({name: fields[name] for name in _PLACEMENT & fields.keys()})
    if stored:
        require_revision(stored, placement.revision)
    own = without(fields, _READ_ONLY | _PLACEMENT | {"auth"})
    own = stored.spec.changed(own) if stored else own
    server = _find_server(actor, own) if traits_of(own.get("kind")).is_from_server else None
    if stored and stored.spec.traits.is_from_server and not server:
        raise Invalid.about("kind", "An MCP tool can't become another kind: add a new tool instead")
    spec = parse_tool({**own, **address_of(server)} if server else own)
    origin = check_target(spec.base_url, "baseUrl") if spec.base_url else ""
    agent, customer_id = _choose_owner(actor, placement, "customerUID" in fields, stored)
    if server:
        if agent:
            raise Invalid.about("agentId", "An MCP tool is shared: link it to the agent instead")
        customer_id = server.customer_id
    if spec.parent_tool_id and not (stored and stored.parent_id == spec.parent_tool_id):
        _check_parent(actor, spec.parent_tool_id, stored)
    if placement.open_to_all and customer_id:
        if actor.customer_id:
            raise Forbidden("Only an org admin can open a tool to all customers")
        raise Invalid.about("openToAll", "A tool that belongs to one customer can't be open to all")
    is_open = placement.open_to_all if "openToAll" in fields else None
    plan = ToolPlan(spec, agent, customer_id, None, None, server, is_open)
    if spec.connection_slot:
        stays_approved = stored is not None and stored.is_approved and _is_same(plan, stored)
        plan = replace(plan, is_approved=not actor.customer_id or stays_approved)
    return plan, origin


def _refuse_fixed_keys(plan: ToolPlan, stored: Tool | None) -> None:
    """An MCP tool's secrets are its server's, and a local tool has none."""
    had = stored.spec.fixed_params if stored and stored.kind == plan.spec.kind else {}
    for name in keys_in_fixed_params(plan.spec):
        if had.get(name) != plan.spec.fixed_params[name]:
            advice = (
                "Add it to the MCP server's named secrets, and write {{secrets.its_name}} here"
                if plan.server
                else "It can't be encrypted here, so keep it in the app that runs this tool"
            )
            raise Invalid.about("fixedParams", f"{name} holds a credential. {advice}")


def _find_server(actor: Actor, fields: JsonObject) -> McpServer:
    return get_changeable_server(actor, ToolSpec.parse(fields).remote.server_id, with_listing=False)


def _refuse_own_address(fields: JsonObject, server: McpServer) -> None:
    inherited = {**address_of(server), **credential_of(server), "customerUID": server.customer_id}
    for name, value in inherited.items():
        if fields.get(name, value) != value:
            raise Invalid.about(name, f"This comes from the MCP server {server}: change it there")


def _reconnect(
    actor: Actor, plan: ToolPlan, origin: str, stored: Tool | None, connection: Connection | None
) -> ToolPlan:
    if plan.server:
        connection = plan.server.connection
    if connection and not connection.is_private:
        connection = choose_connection(
            actor, {"connectionId": connection.id}, stored, _is_same(plan, stored)
        )
    return _connect(plan, connection, origin) if connection else plan


def _connect(plan: ToolPlan, connection: Connection, origin: str) -> ToolPlan:
    check_fits(connection, customer_id=plan.customer_id, origin=origin)
    return replace(plan, connection=connection, credential=connection.open())


def _choose_owner(
    actor: Actor, placement: Placement, names_customer: bool, stored: Tool | None
) -> tuple[Agent | None, str | None]:
    if stored and placement.agent_id not in (None, stored.agent_id):
        raise Invalid.about("agentId", "A tool can't be moved to another agent")
    agent_id = stored.agent_id if stored else placement.agent_id
    if agent_id:
        agent = get_agent(actor, agent_id)
        require_tools(agent)
        if placement.customer_uid not in (None, agent.customer_id):
            raise Invalid.about("customerUID", "An inline tool belongs to its agent's customer")
        return agent, agent.customer_id
    actor.require_whole_customer()
    if stored and not names_customer:
        return None, stored.customer_id
    if stored and actor.customer_id and not placement.customer_uid:
        raise Forbidden("Only an org admin can share a tool with the whole organization")
    return None, owner_for(actor, placement.customer_uid)


def _check_parent(actor: Actor, parent_id: str, stored: Tool | None) -> None:
    ancestor: Tool | None = get_tool(actor, parent_id)
    while ancestor and stored:
        if ancestor.id == stored.id:
            raise Invalid.about("parentToolId", "A tool can't be its own ancestor")
        ancestor = ancestor.parent


def _is_same(plan: ToolPlan, stored: Tool | None) -> bool:
    return stored is not None and plan.spec.sends_the_same_as(stored.spec)
