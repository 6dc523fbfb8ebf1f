"""Binds the server's port before anything else is done, and reports when it really answers."""

import errno
import os
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from ipaddress import ip_address
from pathlib import Path

import uvicorn
from django.core.management import CommandError
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from oktivo.config import open_files
from oktivo.ops.http_protocol import WatchedProtocol


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            problem = f"Port {port} is in use. Stop what is using it, or choose another with --port"
            raise CommandError(problem) from None
        raise CommandError(f"Can't listen on {host}, port {port}: {error}") from None


def exposure_warning(address: str, public_url: str) -> str:
    if public_url or ip_address(address).is_loopback:
        return ""
    return (
        f"Warning: listening on {address}, but the pages and the management API answer only as "
        "localhost. Set OKTIVO_PUBLIC_URL to the URL that people will use."
    )


def local_address(listener: socket.socket) -> str:
    """The `host:port` at which this machine reaches the listener."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def wait_until_healthy(address: str) -> None:
    while True:
        with suppress(OSError, HTTPException), closing(HTTPConnection(address)) as connection:
            connection.request("GET", "/healthz")
            if connection.getresponse().status == 200:
                return
        time.sleep(0.1)


def serve(listener: socket.socket, workers: int) -> None:
    """Returns, or raises the signal that stopped it, once the calls in flight have ended."""
    open_files.raise_limit()
    config = uvicorn.Config(
        "oktivo.asgi:application",
        workers=workers,
        lifespan="on",
        http=WatchedProtocol,
        ws="none",
        log_config=None,
        # A URL can hold a reset token or a caller's id, and every call has its log row.
        access_log=False,
        server_header=False,
        # Longer than proxies' and clients' keep-alives, so we never close a connection they reuse.
        # Google's load balancer keeps one for 600 s.
        timeout_keep_alive=620,
        # Longer than any call. Only a chat that is still streaming, or a stuck client, is cut off.
        timeout_graceful_shutdown=45,
        # Anyone can send X-Forwarded-*, and OKTIVO_PUBLIC_URL says all that they would.
        proxy_headers=False,
    )
    if workers == 1:
        uvicorn.Server(config).run([listener])
        return
    supervisor = Multiprocess(config, [listener])
    with _shared_metrics():
        supervisor.run()
    # uvicorn would exit with 0, and a service manager would believe that all is well.
    if any(process.exitcode == STARTUP_FAILURE for process in supervisor.processes):
        raise CommandError("A server process failed to start", returncode=STARTUP_FAILURE)


@contextmanager
def _shared_metrics() -> Iterator[None]:
    """Makes worker processes keep their metrics in files, so that any of them can add them up."""
    # Keep the files in memory if possible: on a full disk, writing to a mapped file is fatal.
    memory = Path("/dev/shm")
    parent = memory if os.access(memory, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="oktivo-metrics-", dir=parent) as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        yield
