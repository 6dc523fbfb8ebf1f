import pytest

from tests.support.tenants import data


@pytest.fixture
def auth(provider, server):
    return provider.add_client(f"{server.url}/oauth/callback")


@pytest.fixture
def connection(api, tenant, auth, endpoint):
    """The id of a connection that nobody has signed in to."""
    fields = {"name": "Diary", "origins": [endpoint.url], "customerUID": tenant.customer.id}
    return data(api.post("/connections", json={**fields, "auth": auth}))["connectionId"]


@pytest.fixture
def status(api, connection):
    return lambda: data(api.get(f"/connections/{connection}"))["status"]
