from django.db.models import BooleanField, ExpressionWrapper, Q, QuerySet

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


def list_server_states(actor: Actor) -> QuerySet[McpServer]:
    """Without their lists, which are large. `has_changes` says whether a review waits."""
    servers = list_servers(actor).select_related(None).select_related("customer")
    has_changes = ExpressionWrapper(Q(pending_listing__isnull=False), BooleanField())
    return servers.defer("listing", "pending_listing").annotate(has_changes=has_changes)


def list_servers_to_review(actor: Actor) -> QuerySet[McpServer]:
    """The actor's own servers that have changed, or that the daily check couldn't ask."""
    if Feature.DYNAMIC_TOOLS not in actor.features:
        return list_servers(actor).none()
    servers = actor.owned(list_server_states(actor))
    return servers.exclude(pending_listing__isnull=True, check_problem="").order_by("name", "id")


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
