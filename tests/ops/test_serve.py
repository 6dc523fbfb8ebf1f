import json
import signal
import socket

import httpx
import pytest

from oktivo.ops.serve import exposure_warning
from tests.support.tenants import Api, data


def test_setup_then_serve_gives_a_working_key_and_ctrl_c_stops_it_quietly(install):
    made = json.loads(install.run("setup", "--org", "Acme", "--email", "A@b.co", "--json").stdout)
    assert list(made) == ["email", "password", "orgUID", "customerUID", "apiKey"]

    serving = install.serve()
    url = serving.url
    assert httpx.get(f"{url}/healthz").status_code == 200
    [customer] = data(Api(serving, made["apiKey"]).get("/customers"))
    assert customer["customerUID"] == made["customerUID"]

    again = install.run("setup", "--org", "Other", "--email", "a@B.co")
    assert (again.returncode, again.stdout) == (1, "")
    assert "already exists" in again.stderr

    assert serving.stop(signal.SIGINT) == 0
    assert serving.output == f"Oktivo is ready at {url}\n"


def test_a_port_in_use_is_named_and_nothing_claims_to_be_ready(install):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        failed = install.run("serve", "--port", str(port))
    assert (failed.returncode, failed.stdout) == (1, "")
    assert f"Port {port} is in use" in failed.stderr


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("serve --port=70000", "port must be 0-65535"),
        ("serve --workers=0", "1 or more"),
        ("createsuperuser --noinput --email=a@b.co", "oktivo setup --org NAME"),
        ("changepassword nobody@b.co", "No user has the address nobody@b.co"),
    ],
)
def test_a_command_that_cannot_be_done_is_refused_with_its_cause(install, command, cause):
    failed = install.run(*command.split())
    assert failed.returncode == 1
    assert cause in failed.stderr
    assert "Traceback" not in failed.stderr


@pytest.mark.parametrize(
    ("address", "public_url", "warns"),
    [
        ("0.0.0.0", "", True),
        ("::", "", True),
        ("192.0.2.7", "", True),
        ("0.0.0.0", "https://tools.example.com", False),
        ("127.0.0.1", "", False),
        ("::1", "", False),
    ],
)
def test_listening_beyond_loopback_without_a_public_url_is_warned_of(address, public_url, warns):
    assert ("OKTIVO_PUBLIC_URL" in exposure_warning(address, public_url)) == warns
