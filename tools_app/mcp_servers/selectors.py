from django.db.models import Q, QuerySet

from oktivo.accounts.access import Actor, Feature, Scope
from oktivo.accounts.selectors import found
from oktivo.core.errors import Forbidden
from tools_app.models import McpServer, Tool
from tools_app.selectors import list_tools


def list_servers(actor: Actor) -> QuerySet[McpServer]:
    """A member sees an organization-wide server only if they can see one of its tools."""
    servers = actor.owned_or_shared(McpServer.unscoped.select_related("connection"))
    if actor.customer_id:
        through_tools = Q(id__in=list_tools(actor).values("mcp_server_id"))
        servers = servers.filter(Q(customer_id=actor.customer_id) | through_tools)
    return servers.none() if actor.agent_id else servers


def get_server(actor: Actor, server_id: str) -> McpServer:
    return found(list_servers(actor), server_id, "MCP server")


def get_changeable_server(actor: Actor, server_id: str, *, with_listing: bool = True) -> McpServer:
    actor.require(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS)
    servers = list_servers(actor).defer(*(() if with_listing else ("listing", "pending_listing")))
    server = found(servers, server_id, "MCP server")
    if not actor.can_change(server.customer_id):
        raise Forbidden("Only an org admin can change an organization-wide MCP server")
    return server


def picked_tools(server: McpServer) -> QuerySet[Tool]:
    return server.tools.filter(deleted_at=None).select_related("connection").order_by("id")
