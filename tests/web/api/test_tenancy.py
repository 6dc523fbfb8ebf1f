"""Walks every route as each kind of stranger. A new route fails here until it is accounted for."""

from string import Formatter

import pytest

from oktivo.accounts.access import ALL_SCOPES, READ_SCOPES
from oktivo.web.api.reference import list_routes
from tests.support.endpoint import Endpoint
from tests.support.mcp_server import Scripted
from tests.support.tenants import INTERNAL, Api, Tenant, data
from tests.support.world import World

ROUTES = list_routes()
PUBLIC = {"/auth/token", "/auth/refresh"}
# With no id in the path, these act on the asker's own things, so they must show none of ours.
OWN_THINGS = {
    "/agents",
    "/alerts",
    "/api-keys",
    "/config",
    "/config/apply",
    "/connections",
    "/customers",
    "/dynamic-tool-logs",
    "/dynamic-tools",
    "/dynamic-tools/import/curl",
    "/dynamic-tools/verify",
    "/erasures",
    "/mcp",
    "/mcp-servers",
    "/shared-tools",
    "/shared-tools/assignments",
    "/shared-tools/import/openapi",
    "/signing-secret",
    "/signing-secret/rotate",
}
# These check the scope of each thing that they are asked to do.
NO_ONE_SCOPE = {"/mcp"}


@pytest.fixture(scope="module")
def world(server):
    with Endpoint() as endpoint, Scripted() as remote:
        yield World(server, endpoint, remote)


def has_ids(route):
    return any(name for _, name, _, _ in Formatter().parse(route.path))


def test_every_route_refuses_every_stranger(server, world):
    tenant = world.tenant
    anonymous, outsider = Api(server), Tenant(server).api
    neighbour = tenant.signed_in(tenant.add_user("editor", tenant.add_customer()))
    viewer = tenant.signed_in(tenant.add_user("viewer"))
    lacking = {scope: tenant.key(ALL_SCOPES - {scope}) for scope in ALL_SCOPES}

    for route in ROUTES:
        where, caller, scope = route[:2], route.operation.caller, route.operation.scope
        if caller == "anyone":
            assert route.path in PUBLIC, where
            continue
        assert world.ask(anonymous, route).status_code == 401, where
        if caller == "internal":
            assert world.ask(tenant.api, route).status_code == 401, where
            wrong = {"x-api-secret": INTERNAL["x-api-secret"][:-1]}
            assert world.ask(anonymous, route, headers=wrong).status_code == 401, where
            continue

        assert has_ids(route) or route.path in OWN_THINGS, where
        for stranger in (outsider, neighbour):
            response = world.ask(stranger, route)
            assert not world.shows_in(response), where
            assert response.status_code == 404 or not has_ids(route), where
            assert response.status_code < 500, where
        if route.path not in NO_ONE_SCOPE:
            assert world.ask(lacking[scope], route).status_code == 403, where
            assert scope in READ_SCOPES or world.ask(viewer, route).status_code == 403, where
            assert scope not in READ_SCOPES or route.method == "GET", where

    # The refusals above mean something only if the owner gets through. What deletes goes last.
    named = [route for route in ROUTES if route.operation.caller == "actor" and has_ids(route)]
    for route in sorted(named, key=lambda route: (route.method == "DELETE", -len(route.path))):
        # A key for one customer can't change that customer.
        owner = tenant.api if route.path == "/customers/{customer_id}" else world.api
        assert world.ask(owner, route).status_code not in (401, 403, 404, 500), route[:2]


def test_ids_in_a_body_or_a_query_are_checked_too(server, endpoint):
    with Scripted() as remote:
        world = World(server, endpoint, remote)
    ids = world.ids
    tool = {"toolName": "mine", "toolDescription": "x", "baseUrl": endpoint.url}
    picked = {**tool, "kind": "mcp", "mcp": {"serverId": ids["server_id"], "name": "book"}}
    model = {"name": "m", "baseUrl": endpoint.url, "connectionId": ids["connection_id"]}
    neighbour = world.tenant.key(customer_id=world.tenant.add_customer().id)

    for stranger in (Tenant(server).api, neighbour):
        agent, own = stranger.add_agent(), stranger.add_tool(endpoint.url, toolName="own")["toolId"]
        attempts = [
            ("POST", "/dynamic-tools", {**tool, "agentId": ids["agent_id"]}),
            ("POST", "/shared-tools", {**tool, "connectionId": ids["connection_id"]}),
            ("POST", "/shared-tools", {**tool, "customerUID": ids["customer_id"]}),
            ("POST", "/shared-tools", {**tool, "parentToolId": ids["tool_id"]}),
            ("POST", "/shared-tools", picked),
            ("POST", "/mcp-servers", {"url": endpoint.url, "connectionId": ids["connection_id"]}),
            ("POST", "/mcp-servers", {"url": endpoint.url, "customerUID": ids["customer_id"]}),
            ("POST", "/dynamic-tools/verify", {"toolId": ids["tool_id"]}),
            ("POST", f"/shared-tools/{own}/test", {"agentId": ids["agent_id"]}),
            ("PUT", f"/shared-tools/{own}/assignments", {"agentIds": [ids["agent_id"]]}),
            ("POST", f"/agents/{agent}/linked-tools", {"toolId": ids["tool_id"]}),
            (
                "POST",
                f"/agents/{agent}/confirmations/{ids['confirmation_id']}",
                {"decision": "approve"},
            ),
            ("PUT", f"/agents/{agent}", {"linkedToolIds": [ids["tool_id"]]}),
            ("PUT", f"/agents/{agent}", {"model": model}),
            ("POST", "/agents", {"name": "A", "customerUID": ids["customer_id"]}),
            ("GET", f"/dynamic-tools?agentId={ids['agent_id']}", None),
        ]
        for method, path, body in attempts:
            assert stranger.request(method, path, json=body).status_code == 404, (path, body)
        assert data(stranger.get(f"/dynamic-tool-logs?agentId={ids['agent_id']}")) == []
    assert endpoint.requests == []
