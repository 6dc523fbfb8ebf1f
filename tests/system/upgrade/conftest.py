"""A database as the release left it, opened by today's `oktivo serve`."""

import json
import re
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from django.db import connection, connections, transaction
from django.db.migrations.executor import MigrationExecutor

from tests.support.endpoint import Endpoint
from tests.support.mcp_server import Scripted
from tests.support.model import ScriptedModel
from tests.support.servers import shared_database_url, wait_for
from tests.support.sites import Site
from tests.support.tenants import Api

ALIAS = "release"
_LISTENERS = {"endpoint": Endpoint, "model": ScriptedModel, "remote": Scripted}


def read_release():
    """With its times moved up to now, since holds, claims, drafts and logs expire.

    A call's id is one of its times. Encrypted values and digests stay byte for byte.
    """
    text = Path(__file__).with_name("release.json").read_text()
    age = datetime.now(UTC) - datetime.fromisoformat(json.loads(text)["recordedAt"])
    seconds = age // timedelta(seconds=1)

    def move_time(found):
        return (datetime.fromisoformat(found[0]) + timedelta(seconds=seconds)).isoformat(found[1])

    def move_id(found):
        return f"{found[1]}{int(found[2], 16) + seconds * 10**6:014x}"

    text = re.sub(r"\d{4}-\d\d-\d\d([ T])\d\d:\d\d:\d\d", move_time, text)
    return json.loads(re.sub(r"\b(log_|cnf_)([0-9a-f]{14})", move_id, text))


@contextmanager
def new_database(folder):
    """A connection to an empty one, of the kind that the tests run on, and its URL."""
    with ExitStack() as stack:
        database = connections[ALIAS] = connection.copy(ALIAS)
        stack.callback(connections.__delitem__, ALIAS)
        if connection.vendor == "sqlite":
            name = str(folder / "release.sqlite3")
            url = f"sqlite:///{name}"
        else:
            name = f"{connection.settings_dict['NAME']}_release"
            url = urlsplit(shared_database_url())._replace(path=f"/{name}").geturl()
            del database.settings_dict["OPTIONS"]["pool"]
            cursor = stack.enter_context(connection._nodb_cursor())
            cursor.execute(f'CREATE DATABASE "{name}"')
            stack.callback(cursor.execute, f'DROP DATABASE "{name}" WITH (FORCE)')
        database.settings_dict["NAME"] = name
        stack.callback(database.close)
        yield database, url


def load(database, release):
    # Django's own apps have data migrations that only work on a configured database.
    ours = [tuple(each) for each in release["migrations"] if each[1] == "0001_initial"]
    MigrationExecutor(database).migrate(ours)
    with transaction.atomic(ALIAS), database.cursor() as cursor:
        for table, rows in release["tables"].items():
            # A serial id is left to the database, so that its sequence moves on.
            names = [name for name, value in rows[0].items() if (name, type(value)) != ("id", int)]
            columns = ", ".join(map(database.ops.quote_name, names))
            insert = f"INSERT INTO {table} ({columns}) VALUES ({', '.join(['%s'] * len(names))})"
            cursor.executemany(insert, [[row[name] for name in names] for row in rows])


def listen(kind, port):
    def bind():
        # Another run of these tests may have the port for a moment.
        with suppress(OSError):
            return kind(port=port)

    return wait_for(bind, seconds=120)


@pytest.fixture(scope="package")
def upgraded(django_db_setup, tmp_path_factory):
    release, folder = read_release(), tmp_path_factory.mktemp("upgrade")
    with ExitStack() as stack:
        listeners = {
            name: stack.enter_context(listen(kind, release["ports"][name]))
            for name, kind in _LISTENERS.items()
        }
        database, url = stack.enter_context(new_database(folder))
        load(database, release)
        site = Site(
            folder,
            OKTIVO_DATABASE_URL=url,
            OKTIVO_SECRET_KEY=release["secretKey"],
            OKTIVO_ENCRYPTION_KEYS=release["encryptionKey"],
        )
        server = stack.enter_context(site).serve()
        api = Api(server, release["facts"]["key"])
        yield SimpleNamespace(
            **release["facts"],
            **listeners,
            answers=release["answers"],
            # Read before any test changes what they show.
            answers_now={path: api.get(path).json() for path in release["answers"]},
            api=api,
            server=server,
            database=database,
        )
        assert "Traceback" not in server.output


@pytest.fixture
def endpoint(upgraded):
    upgraded.endpoint.requests.clear()
    upgraded.endpoint.reply()
    return upgraded.endpoint
