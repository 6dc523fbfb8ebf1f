"""Runs the clinic beside the server, and prints the demo's credentials once."""

import logging
import os
import shlex
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from secrets import token_urlsafe

from django.conf import settings

from oktivo.accounts.selectors import find_user
from oktivo.config.datadir import read_or_generate
from oktivo.connections.targets import address_policy
from oktivo.core.jsonvalue import json_text
from oktivo.demo.clinic import serve_clinic
from oktivo.demo.diary import Diary
from oktivo.demo.seed import EMAIL, Credentials, follow_clinic, renew_credentials, seed
from oktivo.demo.tour import take_tour

logger = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True, slots=True)
class Demo:
    origin: str
    # None once an earlier start has shown them.
    credentials: Credentials | None
    # A marker file. It exists from before the credentials are made until they are printed.
    unshown: Path

    def welcome(self, say: Callable[[str], None], *, url: str, local_url: str) -> None:
        if not self.credentials:
            say(_describe_return(url, self.origin))
            return
        try:
            take_tour(local_url, self.credentials)
        except Exception as error:
            logger.warning("The demo's sample calls stopped early: %r", error)
        say(_describe_first_start(url, self.origin, self.credentials))
        self.unshown.unlink(missing_ok=True)


@contextmanager
def run_demo() -> Iterator[Demo]:
    folder: Path = settings.DATA_DIR / "demo"
    folder.mkdir(exist_ok=True)
    key = read_or_generate(folder / "clinic.key", token_urlsafe)
    port_file, unshown = folder / "clinic.port", folder / "credentials.unshown"
    old_port = int(port_file.read_text() or 0) if port_file.exists() else 0

    with _listen(old_port) as listener, closing(Diary(folder / "clinic.sqlite3")) as diary:
        port = listener.getsockname()[1]
        origin = f"http://{_LOOPBACK}:{port}"
        _allow(f"{_LOOPBACK}:{port}")
        admin = find_user(EMAIL)
        if admin and port != old_port:
            follow_clinic(admin, old=f"http://{_LOOPBACK}:{old_port}", new=origin, clinic_key=key)
        port_file.write_text(str(port))
        if admin:
            credentials = renew_credentials(admin) if unshown.exists() else None
        else:
            unshown.touch()
            credentials = seed(origin, key)
        with serve_clinic(listener, diary, key):
            yield Demo(origin, credentials, unshown)


def _listen(old_port: int) -> socket.socket:
    with suppress(OSError):
        return socket.create_server((_LOOPBACK, old_port))
    return socket.create_server((_LOOPBACK, 0))


def _allow(target: str) -> None:
    settings.ALLOWED_TARGETS = [*settings.ALLOWED_TARGETS, target]
    # Trying the demo must reach no host that a sample or a pack names, until a tool is called.
    if settings.WARM_UP == "on":
        settings.WARM_UP = os.environ["OKTIVO_WARM_UP"] = "loopback"
    address_policy.cache_clear()
    # Worker processes read their settings afresh.
    os.environ["OKTIVO_ALLOWED_TARGETS"] = ",".join(settings.ALLOWED_TARGETS)


def _describe_first_start(url: str, origin: str, credentials: Credentials) -> str:
    patient = {"name": "Alex Sample", "date_of_birth": "1984-03-09"}
    call = {"toolName": "find_patient", "arguments": patient}
    curl = [
        *("curl", "-sS", f"{url}/api/v1/agents/{credentials.agent_id}/invoke"),
        *("-H", f"Authorization: Bearer {credentials.key}"),
        *("-H", "Content-Type: application/json"),
        *("-d", json_text(call)),
    ]
    return (
        f"\nThe demo's agent books appointments at a sample clinic API, {origin}.\n"
        "The password and the key are shown only this once.\n\n"
        f"  Sign in:  {url}/login\n"
        f"  Email:    {EMAIL}\n"
        f"  Password: {credentials.password}\n"
        f"  API key:  {credentials.key}\n\n"
        f"Run a tool, then find the call at {url}/logs\n\n"
        f"{shlex.join(curl)}\n"
    )


def _describe_return(url: str, origin: str) -> str:
    # The command names this interpreter, since `make run` leaves `oktivo` off the PATH.
    reset = shlex.join([sys.executable, "-m", "oktivo", "changepassword", EMAIL])
    return (
        f"\nThe demo has kept its data. Its sample clinic API is at {origin}.\n\n"
        f"  Sign in:  {url}/login\n"
        f"  Email:    {EMAIL}\n\n"
        f"Make a new API key at {url}/settings. To reset the password:\n\n"
        f"OKTIVO_DATA_DIR={shlex.quote(str(settings.DATA_DIR))} {reset}\n"
    )
