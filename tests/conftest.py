"""Tests talk to a real server process. They share its database, each in its own organization."""

from unittest.mock import patch

import pytest

from tests.support.endpoint import Endpoint
from tests.support.model import ScriptedModel
from tests.support.servers import Server
from tests.support.tenants import Api, Tenant

pytest_plugins = ["tests.support.browser", "tests.support.redis_server"]

QUICK = ("api", "client", "core", "history", "importers", "outbound")


def pytest_collection_modifyitems(items):
    """Quick tests go last, so that no worker is left alone with a long one at the end."""
    items.sort(key=lambda item: item.path.parent.name in QUICK)


@pytest.fixture(scope="session", autouse=True)
def _same_examples_in_any_order():
    """Hypothesis draws on the constants of whichever of our modules earlier tests have loaded."""
    with patch("hypothesis.internal.conjecture.providers.is_local_module_file", lambda _: False):
        yield


@pytest.fixture(scope="session")
def django_db_setup(django_db_blocker, django_db_modify_db_settings):
    """pytest-django makes a database only for tests that it wraps in a transaction."""
    from django.db import connection

    with django_db_blocker.unblock():
        name = connection.creation.create_test_db(verbosity=0, autoclobber=True, serialize=False)
        yield
        if connection.vendor != "sqlite":
            connection.close()
            connection.close_pool()
            # By force, since `run_sync` leaves a runtime, with its connections, in this process.
            with connection._nodb_cursor() as cursor:
                cursor.execute(f'DROP DATABASE "{name}" WITH (FORCE)')


@pytest.fixture(scope="session")
def server(django_db_setup):
    with Server() as running:
        yield running


@pytest.fixture(scope="session")
def second_server(django_db_setup):
    """Another process on the same database."""
    with Server() as running:
        yield running


@pytest.fixture
def tenant(server):
    return Tenant(server)


@pytest.fixture
def api(tenant):
    return tenant.api


@pytest.fixture
def second_api(api, second_server):
    """The same key, at the other process."""
    return Api(second_server, api.token)


@pytest.fixture
def agent(api):
    """An agent's id."""
    return api.add_agent()


@pytest.fixture
def endpoint():
    with Endpoint() as running:
        yield running


@pytest.fixture
def model():
    with ScriptedModel() as running:
        yield running
