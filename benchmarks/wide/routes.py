"""Every page and management route that the URLconf has. One that can't be timed says so."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import httpx
from django.contrib.auth.tokens import default_token_generator
from django.urls import URLPattern, URLResolver, get_resolver

from benchmarks.wide.timing import PAGE_MS, SEARCH_MS, Row
from benchmarks.wide.world import World, names_in
from benchmarks.work import ARGUMENTS, WRITE
from oktivo.accounts.models import User
from oktivo.core.jsonvalue import JsonObject
from oktivo.web.api.reference import list_routes
from oktivo.web.gateway.router import CALL_ROUTES

Ids = dict[str, str]

_SEARCHES = (
    *("q=Caller+7", "q=nowhere+to+be+found", "outcome=unknown", "status=5xx", "method=PUT"),
    *("agentId={agent_id}", "toolId={tool_id}&outcome=failed", "conversationId=conversation_7"),
    *("agentId={agent_id}&error=circuit_open", "type=mcp", "source=chat"),
    *("caller=%2B14152000002", "caller=(415)+200-0002", "caller=2000002", "caller=nobody"),
    *("customerUID={customer_id}", "customerUID={customer_id}&outcome=unknown"),
)
# What a page or route is asked with, where its bare address isn't the whole story.
_QUERIES = {
    "/": ("", "period=30d"),
    "/agents": ("", "q=desk+9"),
    "/dynamic-tool-logs": ("", *_SEARCHES),
    "/dynamic-tools": ("", "agentId={agent_id}"),
    "/logs": ("", "type=all&period=30d", *_SEARCHES),
    "/logs/export": ("conversationId=conversation_7",),
    "/logs/figures": ("agentId={agent_id}", "agentId={agent_id}&period=30d"),
    "/playground": ("", "agent={agent_id}"),
    "/playground/{agent_id}/call": ("tool=find_caller",),
    "/tools": (
        "",
        "q=refund",
        "q=looks+up+caller",
        "q=path",
        "type=webhook",
        "page=1000",
        *("agentId={agent_id}", "customerUID={customer_id}", "customerUID={customer_id}&state=off"),
        *("state=on", "state=failing", "state=untested", "state=unused"),
    ),
    "/tools/packs/cal": ("", "customer={customer_id}"),
    "/settings/customers/from-agent": ("", "agent={agent_id}"),
    "/agents/{agent_id}/slots/new": ("slot=pms",),
    "/tools/{tool_id}": ("", "period=30d"),
    "/tools/edit/client": ("id={tool_id}",),
    "/tools/edit/webhook": ("id={tool_id}",),
    "/tools/edit/mcp": ("id={server_id}",),
    "/tools/edit/mcp/connection": ("id={server_id}",),
    "/tools/edit/mcp/sync": ("id={server_id}",),
    "/tools/edit/mcp/delete": ("id={server_id}",),
}
_CHARTS = {"/", "/logs/figures", "/tools/{tool_id}"}
# The first waits on a password hash, which is slow on purpose, and the rest on other processes.
_NO_TARGET = re.compile(r"/auth/token|.*/import/openapi$|/mcp-servers|.*/mcp/sync")
# These end the run's own sessions, or are timed by another part.
_LEFT_OUT = {
    *("/logout", "/playground/{agent_id}/chat", "/internal/scripts/migrate-shared-tools"),
    *("/config", "/config/apply", "/settings/configuration/export"),
    *("/oauth/callback", "/oauth/callback/{provider}", "/logs/{log_id}/erase"),
}
# Every field that some button needs.
_FORM = {
    **{"seen": "2", "feature": "dynamic_tools", "on": "on", "decision": "approve"},
    **{"name": "calendar", "command": "pause"},
}
_OF_INLINE_TOOLS = ("/tools/{tool_id}/delete", "/share")
WIZARD_STEPS = ("basics", "endpoint", "body", "settings", "agents", "verify")


def time_pages(world: World) -> Iterator[Row]:
    ids = _find_ids(world)
    for path, methods in _pages_in(get_resolver().url_patterns):
        if path in _LEFT_OUT:
            continue
        if "GET" in methods:
            known = ids | _make_connectable(world, path)
            yield from _time_reading(world, world.site, world.member_site, path, known)
        else:
            yield _time(world, "POST", path, world.site, partial(_press, world, path, ids))
    draft = world.site.get(f"/tools/edit/client?id={ids['tool_id']}").headers["location"]
    for step in WIZARD_STEPS:
        request = partial(world.site.build_request, "GET", re.sub(r"\w+$", step, draft))
        yield _time(world, "GET", f"/tools/edit/client ({step})", world.site, request)
    server = world.ask("PUT", f"/mcp-servers/{world.add_server()}", {"tools": ["t0"]})
    address = f"/tools/edit/mcp?id={server['offers'][0]['toolIds'][0]}"
    request = partial(world.site.build_request, "GET", address)
    yield _time(world, "GET", "/tools/edit/mcp?id={tool_id}", world.site, request)


def time_routes(world: World) -> Iterator[Row]:
    ids = _find_ids(world)
    for method, path, _ in list_routes()[len(CALL_ROUTES) :]:
        known = ids | {"tool_id": world.seeded["inlineToolId"]} if "/dynamic-" in path else ids
        # PATCH is PUT under another name.
        if path in _LEFT_OUT or (method == "PATCH" and not path.startswith("/customers")):
            continue
        if method == "GET":
            yield from _time_reading(world, world.api, world.member_api, path, known)
        else:
            yield _time(
                world, method, path, world.api, partial(_change, world, method, path, known)
            )


def _pages_in(
    patterns: Sequence[URLPattern | URLResolver], prefix: str = "/"
) -> Iterator[tuple[str, Sequence[str]]]:
    for entry in patterns:
        path = prefix + re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", str(entry.pattern))
        if isinstance(entry, URLResolver):
            yield from _pages_in(entry.url_patterns, path)
        elif rules := getattr(entry.callback, "rules", None):
            yield path, rules.methods


def _find_ids(world: World) -> Ids:
    """The busiest agent and tool, and one of everything else."""
    member = User.unscoped.get(email=world.seeded["memberEmail"])
    return {
        "agent_id": world.seeded["agentId"],
        "tool_id": world.seeded["sharedToolId"],
        "organization_id": member.organization_id,
        "customer_id": world.customer_id,
        "user_id": member.id,
        "connection_id": world.add_connection(),
        "server_id": world.add_server(),
        "draft_id": world.add_draft(),
        "log_id": world.add_conversation(50),
        "provider": "a-provider",
        "name": "calendar",
        "number": "1",
        "token": default_token_generator.make_token(member),
    }


def _time_reading(
    world: World, admin: httpx.Client, member: httpx.Client, path: str, ids: Ids
) -> Iterator[Row]:
    # The API has this address too, but no search on it.
    is_plain = path == "/agents" and admin is world.api
    for query in ("",) if is_plain else _QUERIES.get(path, ("",)):
        address = f"{path}?{query}" if query else path
        is_search = path in _CHARTS or ("log" in path and bool(query))
        row = _time(world, "GET", address, admin, partial(_read, admin, address, ids), is_search)
        own = ids | {"agent_id": world.seeded["memberAgentId"]}
        with suppress(httpx.HTTPStatusError, KeyError):
            cost = world.meter.time_request(member, partial(_read, member, address, own))
            row = replace(row, member_ms=cost.ms)
        yield row


def _time(
    world: World,
    method: str,
    address: str,
    client: httpx.Client,
    prepare: Callable[[], httpx.Request],
    is_search: bool = False,
) -> Row:
    label = f"`{method} {address}`"
    has_target = method == "GET" or not _NO_TARGET.match(address)
    try:
        cost = world.meter.time_request(client, prepare)
    except httpx.HTTPStatusError as error:
        return Row(label, None, note=f"not timed: answered {error.response.status_code}")
    except KeyError as error:
        return Row(label, None, note=f"not timed: needs a {error.args[0]}")
    return Row(label, cost, (SEARCH_MS if is_search else PAGE_MS) if has_target else None)


def _read(client: httpx.Client, address: str, ids: Ids) -> httpx.Request:
    return client.build_request("GET", address.format_map(ids))


def _press(world: World, path: str, ids: Ids) -> httpx.Request:
    """A button, on things made for it."""
    address = "?".join([path, *_QUERIES.get(path, ())])
    ids = ids | _make_things(world, address) | _make_connectable(world, path)
    if "/deleted/" in path or path.endswith("/history/restore"):
        world.ask("DELETE", f"/shared-tools/{ids['tool_id']}")
    _replace_secret(world, path, ids)
    if "/versions/" in path:
        world.ask("POST", f"/agents/{ids['agent_id']}/versions")
    if "/runners/" in path:
        world.ask("PUT", f"/agents/{ids['agent_id']}/runners/{_FORM['name']}", {"state": {}})
    if path.endswith("/calls/{log_id}"):
        ids |= {"agent_id": world.agent_id, "log_id": world.call(WRITE)["logId"]}
    if path.endswith(("/settle", "{confirmation_id}")):
        ids |= world.hold_call()
    return world.site.build_request("POST", address.format_map(ids), data=_FORM)


def _change(world: World, method: str, path: str, ids: Ids) -> httpx.Request:
    """On the busiest things, unless it would use them up or send them a request."""
    if method == "DELETE" or path.endswith(("/test", "/restore", "/share")):
        ids = ids | _make_things(world, path)
    ids = ids | _make_connectable(world, path)
    address = path.format_map(ids)
    if path.endswith("{tool_id}/restore"):
        world.ask("DELETE", address.removesuffix("/restore"))
    _replace_secret(world, path, ids)
    if method == "DELETE" and "/credentials/" in path:
        world.ask("PUT", address, _write_body(world, "PUT", path, ids))
    return world.api.build_request(method, address, json=_write_body(world, method, path, ids))


def _make_things(world: World, path: str) -> Ids:
    makers = {
        "agent_id": world.add_agent,
        "connection_id": world.add_connection,
        "server_id": world.add_server,
        "user_id": world.add_user,
    }
    made = {name: makers[name]() for name in names_in(path) if name in makers}
    if "{key_id}" in path:
        made["key_id"] = world.add_key(made.get("agent_id", world.agent_id))
    if path == "/customers/{customer_id}":
        made["customer_id"] = world.add_customer()
    if "{tool_id}" not in path:
        return made
    if path.startswith("/dynamic-tools") or path.endswith(_OF_INLINE_TOOLS):
        return made | {"tool_id": world.add_tool(agentId=made.get("agent_id", world.agent_id))}
    made["tool_id"] = world.add_tool()
    if "agent_id" in made:
        world.ask("POST", f"/agents/{made['agent_id']}/linked-tools", {"toolId": made["tool_id"]})
    return made


def _replace_secret(world: World, path: str, ids: Ids) -> None:
    if path.endswith("{connection_id}/restore"):
        auth = {"type": "bearer", "token": "another-token-for-the-benchmark"}
        world.ask("PUT", f"/connections/{ids['connection_id']}", {"auth": auth})


def _make_connectable(world: World, path: str) -> Ids:
    if path == "/connect/{token}":
        return {"token": world.add_link().rpartition("/")[2]}
    return {"connection_id": world.add_connectable()} if "{connection_id}/connect" in path else {}


def _write_body(world: World, method: str, path: str, ids: Ids) -> JsonObject:
    signing_in = {"email": world.seeded["email"], "password": world.seeded["password"]}
    edit = {"toolDescription": world.new_name()}
    bodies: dict[str, Callable[[], Any]] = {
        "POST /auth/token": lambda: signing_in,
        "POST /auth/refresh": lambda: {
            "refresh": world.ask("POST", "/auth/token", signing_in)["refresh"]
        },
        "POST /agents": world.agent_fields,
        "POST /api-keys": lambda: {"name": world.new_name(), "scopes": ["invoke"]},
        "(POST|PATCH|PUT) /customers(/[^/]*)?": lambda: {"name": world.new_name()},
        "POST /erasures": lambda: {"callerNumber": world.new_caller()},
        "POST /connections": world.connection_fields,
        "POST /mcp-servers": world.server_fields,
        "POST /shared-tools": world.tool_fields,
        "POST /dynamic-tools": lambda: world.tool_fields(agentId=ids["agent_id"]),
        "POST .*/verify": lambda: world.tool_fields(arguments=ARGUMENTS),
        "POST .*/test": lambda: {"arguments": ARGUMENTS},
        "POST .*/check": lambda: {"changes": {"path": "/v2/records"}},
        "POST .*/linked-tools": lambda: {"toolId": world.add_tool()},
        "POST .*/curl": lambda: {"curl": f"curl {world.endpoint}/fast -d name=Ada -u ada:secret"},
        "POST .*/openapi": lambda: {"document": world.document(20)},
        "POST .*/dynamic-tool-logs": lambda: {
            "toolId": world.seeded["sharedToolId"],
            "agentId": ids["agent_id"],
            "success": True,
        },
        "PUT .*/credentials/.*": lambda: {"value": "a-token", "origins": [world.endpoint]},
        "PUT .*/assignments": lambda: {
            "agentIds": [*world.ask("GET", path.format_map(ids))["agentIds"], world.add_agent()]
        },
        "PUT .*-tools/.*": lambda: edit,
        "PUT /(agents|connections|mcp-servers)/.*": lambda: {"name": world.new_name()},
    }
    fitting = (write for route, write in bodies.items() if re.fullmatch(route, f"{method} {path}"))
    body: JsonObject = next(fitting, dict)()
    return body
