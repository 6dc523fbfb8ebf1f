"""Real `oktivo` processes, for tests to talk to."""

import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from django.db import connection

from tests.support.forks import finish, start_command
from tests.support.ports import free_port
from tests.support.transport import Transport

ROOT = Path(__file__).parents[2]
OKTIVO = [sys.executable, str(ROOT / "manage.py")]
_OUTPUT = ".output"


def mail():
    """What all the servers have printed, since any one's worker may take the job of mailing."""
    outputs = Path(os.environ["OKTIVO_DATA_DIR"]).glob(f"*{_OUTPUT}")
    return "".join(output.read_text() for output in outputs)


def shared_database_url():
    """The database that this test process uses."""
    name = connection.settings_dict["NAME"]
    if connection.vendor == "sqlite":
        return f"sqlite:///{name}"
    return urlsplit(os.environ["OKTIVO_DATABASE_URL"])._replace(path=f"/{name}").geturl()


def wait_for(condition, seconds=30):
    """The condition's value, once it is true."""
    deadline, pause = time.monotonic() + seconds, 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never came true"
        time.sleep(pause := min(pause * 1.5, 0.05))
    return value


class Server:
    """`oktivo serve` on the tests' database, unless `env` names another."""

    def __init__(self, *arguments, prepare=None, **env):
        self._prepare = prepare
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.arguments = ["serve", "--port", str(self.port), *arguments]
        self.env = {**os.environ, "OKTIVO_DATABASE_URL": shared_database_url(), **env}
        self._output = Path(tempfile.mkstemp(_OUTPUT, dir=os.environ["OKTIVO_DATA_DIR"])[1])

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.process = self._launch()
        with httpx.Client(transport=Transport()) as client:
            wait_for(lambda: self._is_ready(client), seconds=120)
        return self

    def stop(self):
        self.process.terminate()
        finish(self.process, 60)

    def kill(self):
        self.process.kill()
        finish(self.process)

    @property
    def output(self):
        return self._output.read_text()

    def _launch(self):
        return start_command(self.arguments, self.env, self._output, self._output, self._prepare)

    def _is_ready(self, client):
        assert self.process.is_alive(), self.output
        with suppress(httpx.TransportError):
            return client.get(f"{self.url}/healthz").status_code == 200
        return False
