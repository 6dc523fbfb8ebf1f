"""Tests talk to a real server process. They share its database, each in its own organization."""

import gc
import os
import shutil
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

import pytest
from xdist.scheduler import LoadFileScheduling

from tests.support.certificates import trust_only_loopback
from tests.support.clock import ClockServer
from tests.support.endpoint import Endpoint
from tests.support.forks import join_fork_server, share_fork_server
from tests.support.install import migrated_database
from tests.support.model import ScriptedModel
from tests.support.servers import Server
from tests.support.speed import collect_garbage_rarely, hash_passwords_cheaply
from tests.support.tenants import Api, Tenant

pytest_plugins = [
    "tests.support.authorization_server",
    "tests.support.browser",
    "tests.support.redis_server",
]

# These work through every organization, so they run while there are few.
EARLIEST = (
    "tests/connections/test_renewal.py",
    "tests/logs_app/test_stats.py",
    "tests/tools_app/history/test_credentials.py",
    "tests/tools_app/history/test_migration.py",
    "tests/tools_app/runtime/test_signing.py",
    "tests/web/pages/settings/test_inline_migration.py",
)
# Then long tests go first and quick ones last, so that no worker is left alone at the end.
FIRST = ("tests/system/", "tests/agents_app/", "tests/ops/", "tests/jobs/", "tests/web/pages/")
FIRST += ("tests/web/gateway/", "tests/client/voice/")
LAST = ("tests/tools_app/history/", "tests/web/api/", "tests/client/test_", "tests/core/")
# Each of these spends seconds on importing the providers' SDKs, so one worker takes all of it.
TOGETHER = [("tests/agents_app/chat/",), ("tests/web/gateway/", "tests/client/voice/")]
ON_THE_OAUTH_SERVER = ("tests/web/pages/connect/", "tests/signin/test_sso.py")


def pytest_configure(config):
    hash_passwords_cheaply()
    collect_garbage_rarely()
    if shared := getattr(config, "workerinput", None):
        join_fork_server(shared["fork_server"])
        os.environ["TEST_RUN_DIR"] = shared["run_dir"]
    else:
        os.environ["TEST_RUN_DIR"] = os.environ["OKTIVO_DATA_DIR"]
        trust_only_loopback(Path(os.environ["TEST_RUN_DIR"]))


def pytest_configure_node(node):
    """The workers share one fork server, and one folder for what need be made only once."""
    node.workerinput |= {"fork_server": share_fork_server(), "run_dir": os.environ["TEST_RUN_DIR"]}


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.nodeid.startswith(LAST) - item.nodeid.startswith(FIRST))
    items.sort(key=lambda item: not item.nodeid.startswith(EARLIEST))
    items.sort(key=lambda item: "browser" not in item.fixturenames)
    # The scheduler, which is in another process, is told only the tests' ids.
    with _browser_tests_file().open("a") as file:
        file.write("".join(f"{item.nodeid}\n" for item in items if "browser" in item.fixturenames))
    collect_garbage_rarely()


def _browser_tests_file():
    return Path(os.environ["TEST_RUN_DIR"], "browser-tests")


class Scheduler(LoadFileScheduling):
    @cached_property
    def _browser_tests(self):
        return set(_browser_tests_file().read_text().splitlines())

    def _split_scope(self, nodeid):
        # Starting Chromium takes seconds too, and so does the OAuth server that some of them use.
        if nodeid in self._browser_tests or nodeid.startswith(ON_THE_OAUTH_SERVER):
            # On one worker they would outlast all the other tests.
            return "wizard's browser" if nodeid.startswith("tests/web/pages/wizard/") else "browser"
        folders = next(filter(nodeid.startswith, TOGETHER), None)
        return folders[0] if folders else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return Scheduler(config, log) if config.getvalue("dist") == "loadfile" else None


@pytest.fixture(scope="session", autouse=True)
def _same_examples_in_any_order():
    """Hypothesis draws on the constants of whichever of our modules earlier tests have loaded."""
    with patch("hypothesis.internal.conjecture.providers.is_local_module_file", lambda _: False):
        yield


@pytest.fixture(scope="module", autouse=True)
def _freeze_what_lives_on():
    """Tests import large libraries late, and each collection would walk them again."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def django_db_setup(django_db_blocker, django_db_modify_db_settings):
    """pytest-django makes a database only for tests that it wraps in a transaction."""
    from django.db import connection

    with django_db_blocker.unblock():
        if is_copy := connection.vendor == "sqlite":
            shutil.copy(migrated_database(), connection.settings_dict["TEST"]["NAME"])
        name = connection.creation.create_test_db(
            verbosity=0, autoclobber=True, serialize=False, keepdb=is_copy
        )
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


@pytest.fixture(scope="session")
def _clock_server(django_db_setup):
    with ClockServer() as running:
        yield running


@pytest.fixture
def clock(_clock_server):
    with _clock_server.lent() as lent:
        yield lent


@pytest.fixture
def tenant(request):
    """A test that asks for `clock` talks to the server whose clock that is."""
    return Tenant(request.getfixturevalue("clock" if "clock" in request.fixturenames else "server"))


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
