"""The `redis_url` fixture: a Redis server that lives for one test."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest

from tests.support.ports import free_port


@contextmanager
def running_redis(port, folder):
    if not shutil.which("redis-server"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("redis-server isn't installed")
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", folder]
    with subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL) as server:
        try:
            while not _is_listening(port):
                assert server.poll() is None, "redis-server didn't start"
                time.sleep(0.01)
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            server.kill()


def _is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@pytest.fixture
def redis_url(tmp_path):
    with running_redis(free_port(), tmp_path) as url:
        yield url
