"""An installation with an organization in it, and a PostgreSQL server to stop, freeze and start."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.install import Install
from tests.support.ports import free_port
from tests.support.tenants import INTERNAL, Api

TOKEN = "the-clinics-own-token"
AUTH = {"type": "bearer", "token": TOKEN}


class Site(Install):
    def __init__(self, folder, **env):
        super().__init__(folder)
        self.env |= {
            "OKTIVO_ALLOWED_TARGETS": "127.0.0.1",
            "OKTIVO_INTERNAL_SECRET": INTERNAL["x-api-secret"],
            **env,
        }

    def succeed(self, *arguments):
        ended = self.run(*arguments)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    def fail(self, *arguments):
        ended = self.run(*arguments)
        assert ended.returncode == 1, ended.stdout
        assert "Traceback" not in ended.stderr
        return ended.stderr

    def set_up(self):
        """Gives what `setup` printed. The tests in `tests/ops` start from no tables at all."""
        if "OKTIVO_DATABASE_URL" not in self.env:
            self.copy_tables()
        said = self.succeed("setup", "--org", "Clinic", "--email", "a@example.com", "--json")
        made = json.loads(said)
        self.key = made["apiKey"]
        return made

    def open(self, *arguments, prepare=None):
        """A server process, and an API client for it."""
        serving = self.serve(*arguments, prepare=prepare)
        return serving, Api(serving, self.key)


def add_tools(api, endpoint):
    """An agent with a write, `book`, and a read, `look`. Both send a stored secret."""
    agent = api.add_agent()
    api.add_tool(endpoint.url, agentId=agent, auth=AUTH)
    read = {"toolName": "look", "method": "GET", "effect": "read"}
    api.add_tool(endpoint.url, agentId=agent, auth=AUTH, **read)
    return agent


def try_call(api, agent, name="book", **fields):
    return api.post(f"/agents/{agent}/invoke", json={"toolName": name, "arguments": {}, **fields})


def verify(api, endpoint):
    """Whether an unsaved tool passes its test, which runs as a job."""
    tool = {"toolName": "new", "toolDescription": "New", "baseUrl": endpoint.url, "auth": AUTH}
    return api.post("/dynamic-tools/verify", json=tool).json()["success"]


def health(api):
    return api.get(api.base_url.join("/healthz")).status_code


def metric(api, name, **labels):
    response = api.get(api.base_url.join("/metrics"), headers=INTERNAL | {"Connection": "close"})
    return sum(
        sample.value
        for family in text_string_to_metric_families(response.raise_for_status().text)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )


class Postgres:
    def __init__(self):
        programs = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        if not (initdb := shutil.which("initdb") or (programs and programs[-1])):
            (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL isn't installed")
        self._programs, self._port = Path(initdb).resolve().parent, free_port()
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="oktivo-postgres-"))

    def __enter__(self):
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=oktivo", "--encoding=UTF8")
        self.start()
        return self

    def __exit__(self, *_):
        if (self._folder / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def url(self, name):
        return f"postgres://oktivo:database-password@127.0.0.1:{self._port}/{name}"

    def create(self, name):
        with psycopg.connect(self.url("postgres"), autocommit=True) as database:
            database.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k '' -c fsync=off"
        self._run("pg_ctl", "start", "--log=server.log", f"--options={options}")

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=fast")

    @contextmanager
    def frozen(self):
        """Its sockets stay open, and nothing comes out of them."""
        main = int((self._folder / "postmaster.pid").read_text().split()[0])
        with psycopg.connect(self.url("postgres")) as database:
            others = "SELECT pid FROM pg_stat_activity WHERE pid != pg_backend_pid()"
            pids = [main, *(pid for (pid,) in database.execute(others))]
        try:
            _signal(pids, signal.SIGSTOP)
            yield
        finally:
            _signal(pids, signal.SIGCONT)

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._folder, *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True)


def _signal(pids, how):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, how)
