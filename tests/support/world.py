"""One customer's things, for tests that try every route as a stranger."""

from tests.support.mcp_server import add_server
from tests.support.tenants import Tenant, data


class World:
    """One customer's things, one of each kind that a route can name."""

    def __init__(self, server, endpoint, remote):
        self.tenant = tenant = Tenant(server)
        self.api = api = tenant.key(customer_id=tenant.customer.id)
        agent = api.add_agent()
        shared = api.add_tool(endpoint.url, agent, requiresConfirmation=True)
        inline = api.add_tool(endpoint.url, agentId=agent, toolName="inline")
        held = api.invoke(agent)
        secret = {
            "origins": [endpoint.url],
            "name": "CRM",
            "auth": {"type": "bearer", "token": "t"},
        }
        self.inline_id = inline["toolId"]
        self.to_share = api.add_tool(endpoint.url, agentId=agent, toolName="to_share")["toolId"]
        self.ids = {
            "agent_id": agent,
            "tool_id": shared["toolId"],
            "customer_id": tenant.customer.id,
            "connection_id": data(api.post("/connections", json=secret))["connectionId"],
            "confirmation_id": held["confirmation"]["id"],
            "key_id": data(api.post("/api-keys", json={"name": "A", "scopes": ["invoke"]}))[
                "keyId"
            ],
            "log_id": held["logId"],
            "server_id": add_server(api, remote.url, tools=[])["serverId"],
        }
        data(api.put(f"/agents/{agent}/runners/calendar", json={"state": {}}))
        self.names = {
            "conversation_id": "c",
            "user_id": "ada",
            "name": "calendar",
            "tool_name": "inline",
        }
        credential = {"value": "v", "origins": [endpoint.url]}
        data(
            api.put(
                f"/customers/{tenant.customer.id}/users/ada/credentials/calendar", json=credential
            )
        )

    def ask(self, client, route, **options):
        ids = {**self.ids, **self.names}
        if route.path.startswith("/dynamic-tools"):
            ids["tool_id"] = self.to_share if route.path.endswith("/share") else self.inline_id
        body = None if route.method == "GET" else {}
        return client.request(route.method, route.path.format(**ids), json=body, **options)

    def shows_in(self, response):
        return any(own in response.text for own in (*self.ids.values(), self.inline_id))
