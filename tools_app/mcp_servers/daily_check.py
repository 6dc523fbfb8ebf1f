"""Asks every server what it offers, so that a change is noticed. No tool changes by this."""

from datetime import timedelta

from django.utils import timezone

from oktivo.accounts.access import Feature, system_actor
from oktivo.core.errors import Refusal
from tools_app.mcp_servers.actions import sync_server
from tools_app.models import McpServer

# A server that someone has synced this recently needn't be asked.
_FRESH_FOR = timedelta(hours=1)


def check_servers() -> None:
    due = McpServer.unscoped.filter(synced_at__lt=timezone.now() - _FRESH_FOR)
    servers = due.select_related("organization", "customer")
    for server in servers.defer("listing", "pending_listing").order_by("synced_at"):
        organization, customer = server.organization, server.customer
        if Feature.DYNAMIC_TOOLS in (
            customer.active_features if customer else organization.features
        ):
            _check(server)


def _check(server: McpServer) -> None:
    try:
        sync_server(system_actor(server.organization_id, "The daily check"), server_id=server.id)
    except Refusal as refusal:
        # Someone who has changed or synced it meanwhile knows better.
        same = {"updated_at": server.updated_at, "synced_at": server.synced_at}
        problem = refusal.message.removeprefix("url: ").removeprefix("auth: ").replace("\0", "")
        McpServer.unscoped.filter(id=server.id, **same).update(check_problem=problem)
