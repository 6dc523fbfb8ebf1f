"""Every change to an MCP server. Its tools change through the same saves as any other tool."""

from collections.abc import Collection
from dataclasses import replace

from django.db.models import F
from django.utils import timezone

from agents_app.selectors import list_agents
from oktivo.accounts.access import Actor
from oktivo.accounts.audit import action, bulk_action, record
from oktivo.connections.actions import list_replaced_secrets
from oktivo.connections.models import ReplacedSecret
from oktivo.core.api_model import without
from oktivo.core.checks import parse_tool
from oktivo.core.errors import Conflict, Invalid
from oktivo.core.ids import MCP_SERVER, new_id
from oktivo.core.importers.names import Names, snake_case
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.origins import origin_of
from tools_app.actions.links import add_links, set_assignments
from tools_app.actions.past_values import hide_past_values
from tools_app.actions.revisions import revise, save_revisions
from tools_app.actions.tools import (
    check_owner,
    check_secrets_unneeded,
    retire,
    save_new_tools,
    update_tool,
)
from tools_app.credentials import attach_connection, secret_names_of
from tools_app.mcp_servers.changes import offered_spec, review_server
from tools_app.mcp_servers.discovery import Discovery, WrongSlash, fetch_listing
from tools_app.mcp_servers.selectors import get_changeable_server, picked_tools
from tools_app.mcp_servers.validation import ServerPlan, plan_server, settings_of
from tools_app.models import McpServer, Revision, Tool
from tools_app.selectors import list_links, list_shared_names
from tools_app.sync.actions import accept_review
from tools_app.sync.changes import Sync, stamp_tools
from tools_app.validation import ToolPlan, address_of, plan_tool


def register_server(actor: Actor, *, fields: JsonObject) -> McpServer:
    """Only a server that answers is saved. No transaction is open while it is asked."""
    fields, found = _discover(actor, fields)
    return add_server(actor, fields=fields, found=found)


@bulk_action(unread=[Revision])
def add_server(actor: Actor, *, fields: JsonObject, found: Discovery) -> McpServer:
    server = McpServer(
        id=new_id(MCP_SERVER),
        organization_id=actor.organization_id,
        listing=found.listing,
        protocol_version=found.protocol_version,
    )
    return _save(actor, server, plan_server(actor, fields), "created")


@bulk_action()
def update_server(actor: Actor, *, server_id: str, changes: JsonObject) -> McpServer:
    server = get_changeable_server(actor, server_id)
    return _save(actor, server, plan_server(actor, changes, server), "updated")


@action
def restore_server_secret(actor: Actor, *, server_id: str) -> McpServer:
    """Restores the server's previous private secret."""
    server = get_changeable_server(actor, server_id)
    if (replaced := find_replaced_secret(server)) is None:
        raise Conflict("Its secret hasn't been replaced in the last day: enter the one you want")
    auth = replaced.open().auth
    added = dict.fromkeys(replaced.connection.secret_names)
    changes = {"auth": {**auth.as_update(), "secrets": added | auth.secrets}}
    return _save(actor, server, plan_server(actor, changes, server), "restored")


def find_replaced_secret(server: McpServer) -> ReplacedSecret | None:
    return (
        list_replaced_secrets()
        .filter(connection__is_private=True, connection__mcp_servers=server)
        .first()
    )


def reconnect_server(actor: Actor, *, server_id: str, changes: JsonObject) -> None:
    """As `update_server`, but only if the server then answers. What it offers counts as a sync."""
    changes, found = _discover(actor, changes, get_changeable_server(actor, server_id))
    _keep_findings(actor, update_server(actor, server_id=server_id, changes=changes), found)


@bulk_action(unread=[Revision])
def delete_server(actor: Actor, *, server_id: str) -> None:
    server = get_changeable_server(actor, server_id)
    retire(actor, list(picked_tools(server)))
    _record(actor, server, "deleted")
    server.delete()


@bulk_action(unread=[Revision])
def pick_tools(
    actor: Actor, *, server_id: str, names: Collection[str], agent_ids: Collection[str] = ()
) -> list[Tool]:
    """Makes a shared tool of each that isn't one yet, linked to these agents."""
    server = get_changeable_server(actor, server_id)
    picked = {tool.spec.remote.name for tool in picked_tools(server)}
    taken = Names(list_shared_names(actor.organization_id))
    drafts = [_draft(server, name, taken) for name in dict.fromkeys(names) if name not in picked]
    if not drafts:
        return []
    plans = _plan_alike(plan_tool(actor, drafts[0]), server, drafts)
    first, *rest = tools = save_new_tools(actor, plans)
    # The first tool passes the agents' checks, which are the same for the rest.
    set_assignments(actor, tool_id=first.id, agent_ids=agent_ids)
    agents = list_agents(actor).filter(id__in=agent_ids)
    add_links(actor, [(tool, agent) for tool in rest for agent in agents])
    return tools


@action
def adjust_tool(
    actor: Actor, *, tool_id: str, changes: JsonObject, link: set[str], unlink: set[str]
) -> list[str]:
    """Saves a tool and changes to its agents, keeping those that others have linked meanwhile."""
    linked = set(list_links(actor).filter(tool_id=tool_id).values_list("agent_id", flat=True))
    tool = update_tool(actor, tool_id=tool_id, changes=changes)
    return set_assignments(actor, tool_id=tool.id, agent_ids=sorted((linked - unlink) | link))


def sync_server(actor: Actor, *, server_id: str) -> Sync:
    """Finds what has changed on the server. No tool changes until `accept_sync`."""
    server = get_changeable_server(actor, server_id)
    found = fetch_listing(plan_server(actor, {}, server))
    return review_server(_keep_findings(actor, server, found)).sync


def accept_sync(actor: Actor, *, server_id: str, sync_id: str) -> Sync:
    """Applies what a sync showed, without asking the server again."""
    return accept_review(
        actor,
        sync_id=sync_id,
        read_review=lambda: review_server(get_changeable_server(actor, server_id)),
        read_stamps=lambda: _read_stamps(actor, server_id),
        finish=lambda sync: _accept_listing(actor, server_id, sync),
    )


def _discover(
    actor: Actor, fields: JsonObject, stored: McpServer | None = None
) -> tuple[JsonObject, Discovery]:
    """The fields that reach the server, and what it offers.

    Many servers redirect to add or drop a last slash. Calls follow no redirect, so the URL to
    keep is the one that answers.
    """
    plan = plan_server(actor, fields, stored)
    try:
        return fields, fetch_listing(plan)
    except WrongSlash:
        path, mark, query = plan.wanted.url.partition("?")
        other = path.removesuffix("/") if path.endswith("/") else f"{path}/"
        fields = {**fields, "url": other + mark + query}
        return fields, fetch_listing(plan_server(actor, fields, stored))


def _read_stamps(actor: Actor, server_id: str) -> object:
    """A value that changes with any save of the server, its credential or its tools."""
    server = get_changeable_server(actor, server_id, with_listing=False)
    credential = server.connection.updated_at if server.connection else None
    return server.updated_at, server.synced_at, credential, stamp_tools(picked_tools(server))


def _accept_listing(actor: Actor, server_id: str, sync: Sync) -> None:
    server = get_changeable_server(actor, server_id, with_listing=False)
    accepted = {"listing": F("pending_listing"), "pending_listing": None}
    McpServer.unscoped.filter(id=server.id).update(**accepted, updated_at=timezone.now())
    _record(actor, server, "sync_accepted", changed=[change.name for change in sync.changes])


@action
def _keep_findings(actor: Actor, asked: McpServer, found: Discovery) -> McpServer:
    server = get_changeable_server(actor, asked.id)
    if settings_of(server) != settings_of(asked):
        raise Conflict("Someone changed this server during the sync. Sync again")
    pending = None if found.listing == server.listing else found.listing
    is_news = pending != server.pending_listing
    server.pending_listing, server.check_problem = pending, ""
    server.protocol_version, server.synced_at = found.protocol_version, timezone.now()
    server.save()
    # A daily check that finds nothing would bury what people did.
    if is_news or actor.id != "system":
        _record(actor, server, "synced", is_cached=is_news)
    return server


def _save(actor: Actor, server: McpServer, plan: ServerPlan, event: str) -> McpServer:
    wanted, before = plan.wanted, _reach(server)
    had = secret_names_of(server)
    attach_connection(actor, server, plan.connection, plan.credential)
    if (
        server.connection
        and server.connection.is_private
        and server.customer_id != plan.customer_id
    ):
        # The server's new owner must not be able to restore the old owner's secret.
        server.connection.replaced_secrets.all().delete()
    # Only these, or the replay of a rehearsal would undo a sync that came in between.
    columns = ["name", "url", "headers", "customer", "connection", "updated_at"]
    if server.url != plan.url:
        server.pending_listing, server.check_problem = None, ""
        columns += ["pending_listing", "check_problem"]
    server.name, server.url, server.headers = plan.name, plan.url, wanted.to_json()["headers"]
    server.customer_id, server.updated_at = plan.customer_id, timezone.now()
    server.save(update_fields=None if event == "created" else columns)
    _record(actor, server, event)

    if wanted.tools is not None:
        retire(actor, [t for t in picked_tools(server) if t.spec.remote.name not in wanted.tools])
    if _reach(server) != before and (tools := list(picked_tools(server))):
        _readdress(actor, server, tools)
    if lost := had - secret_names_of(server):
        for tool in picked_tools(server):
            check_secrets_unneeded(tool, lost)
    if wanted.agent_ids is not None:
        for tool in picked_tools(server):
            set_assignments(actor, tool_id=tool.id, agent_ids=wanted.agent_ids)
    if wanted.tools:
        pick_tools(actor, server_id=server.id, names=wanted.tools, agent_ids=wanted.agent_ids or ())
    return server


def _readdress(actor: Actor, server: McpServer, tools: list[Tool]) -> None:
    first = plan_tool(actor, {}, tools[0])
    check_owner(tools, first.customer_id)
    pairs = zip(tools, _plan_alike(first, server, [tool.fields for tool in tools]), strict=True)
    before = [tool.fields for tool in tools]
    save_revisions(actor, [revise(actor, tool, plan, "updated") for tool, plan in pairs])
    for tool, fields in zip(tools, before, strict=True):
        hide_past_values(tool, fields)


def _plan_alike(first: ToolPlan, server: McpServer, tools: list[JsonObject]) -> list[ToolPlan]:
    """The first plan passed the server's checks, which are the same for the rest."""
    address = address_of(server)
    return [replace(first, spec=parse_tool({**fields, **address})) for fields in tools]


def _reach(server: McpServer) -> object:
    """The server's settings that its tools copy."""
    return address_of(server), server.connection_id, server.customer_id


def _draft(server: McpServer, name: str, taken: Names) -> JsonObject:
    if name not in server.listing:
        raise Invalid.about("tools", f"{server} has no tool {name[:200]}. If it is new, sync first")
    if (spec := offered_spec(server, name)) is None:
        raise Invalid.about("tools", f"{name} can't be used. {server.listing[name]['problem']}")
    own_name = spec.tool_name
    if own_name in taken:
        own_name = snake_case(f"{server.name[:20]} {own_name}", "mcp")
    fields = without(spec.to_json(), frozenset(address_of(server)))
    return {**fields, "toolName": taken.claim(own_name)}


def _record(actor: Actor, server: McpServer, event: str, **details: Json) -> None:
    subject = (f"mcp_server.{event}", server.id, server.name)
    # Only the origin, since some servers keep a key in their path.
    address = origin_of(server.url)
    record(actor, *subject, customer_id=server.customer_id, address=address, **details)
