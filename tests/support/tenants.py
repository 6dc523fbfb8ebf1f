"""An organization of a test's own, and API clients that act in it."""

import secrets
from functools import cache, cached_property

import httpx
from django.contrib.auth.hashers import make_password
from django.db import transaction

from oktivo.accounts.access import Feature, Scope, system_actor
from oktivo.accounts.actions import create_customer, create_key
from oktivo.accounts.authentication import KEY_PREFIX, actor_for, hash_token, issue_tokens
from oktivo.accounts.models import ApiKey, Customer, Organization, User
from oktivo.core.ids import new_id
from tests.support.transport import Transport

PASSWORD = "a long enough password"
INTERNAL = {"x-api-secret": "internal-secret-for-tests"}


def schema(*required, **types):
    """`schema("id", id="string", tags={...})`: parameters, with the named ones required."""
    properties = {
        name: {"description": name, **({"type": kind} if isinstance(kind, str) else kind)}
        for name, kind in types.items()
    }
    return {"type": "object", "properties": properties, "required": list(required)}


def data(response, status=None):
    assert response.status_code in ([status] if status else [200, 201]), response.text
    return response.json()["data"]


class Api(httpx.Client):
    def __init__(self, server, token=None):
        self.token = token
        super().__init__(
            base_url=f"{server.url}/api/v1",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=60,
            transport=Transport(),
        )

    def add_agent(self, **fields):
        return data(self.post("/agents", json={"name": "Front desk", **fields}))["agentId"]

    def add_tool(self, base_url, *agent_ids, **fields):
        """A shared tool linked to these agents or, given `agentId`, an inline one."""
        tool = {"toolName": "book", "toolDescription": "Books", "baseUrl": base_url, **fields}
        route = "/dynamic-tools" if "agentId" in fields else "/shared-tools"
        tool = data(self.post(route, json=tool))
        for agent_id in agent_ids:
            data(self.post(f"/agents/{agent_id}/linked-tools", json={"toolId": tool["toolId"]}))
        return tool

    def invoke(self, agent_id, arguments=None, toolName="book", **fields):
        body = {"toolName": toolName, "arguments": arguments or {}, **fields}
        response = self.post(f"/agents/{agent_id}/invoke", json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def log(self, result):
        return data(self.get(f"/dynamic-tool-logs/{result['logId']}"))


@cache
def _hashed_password():
    return make_password(PASSWORD)


class Tenant:
    """An organization with every feature, one customer and one org admin.

    Most tests make one, so its first rows are saved directly, at a third of the actions' cost.
    """

    def __init__(self, server, name="Harbour Clinic"):
        self.server = server
        fields = {"name": name, "features": list(Feature)}
        with transaction.atomic():
            self.organization = Organization.unscoped.create(id=new_id("org"), **fields)
            self.customer = Customer.unscoped.create(
                id=new_id("cus"), organization=self.organization, **fields
            )
            self.admin = self.add_user("admin")
        self.system = system_actor(self.organization.id, "Test")

    @property
    def actor(self):
        return actor_for(self.admin)

    @cached_property
    def api(self):
        """With a key that has every scope."""
        token = KEY_PREFIX + secrets.token_urlsafe(32)
        ApiKey.unscoped.create(
            id=new_id("key"),
            organization=self.organization,
            name="Test",
            digest=hash_token(token),
            hint=token[-4:],
            scopes=list(Scope),
        )
        return Api(self.server, token)

    def add_customer(self, name="Hill Clinic", features=tuple(Feature)):
        return create_customer(self.system, name=name, features=features)

    def add_user(self, role, customer=None, **fields):
        """Signs in with PASSWORD. Made directly, since hashing a new one for each is slow."""
        return User.unscoped.create(
            id=new_id("usr"),
            organization=self.organization,
            email=f"{role}-{secrets.token_hex(4)}@example.com",
            password=_hashed_password(),
            role=role,
            customer=None if role == "admin" else customer or self.customer,
            **fields,
        )

    def key(self, scopes=tuple(Scope), **limits):
        return Api(self.server, create_key(self.system, name="Test", scopes=scopes, **limits)[1])

    def signed_in(self, user):
        return Api(self.server, issue_tokens(user)["access"])
