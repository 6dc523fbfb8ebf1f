"""The `provider` fixture: npm's oidc-provider, an OAuth and OpenID server that we didn't write.

It requires PKCE, and each refresh token works once: using one twice ends the whole grant.
"""

import os
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.transport import Transport

_FOLDER = Path(__file__).parent


class Provider:
    def __init__(self, url):
        self.url = url

    def add_client(self, redirect_url):
        """Registers an app, and gives the `auth` of a connection that uses it."""
        app = {
            "redirect_uris": [redirect_url],
            "grant_types": ["authorization_code", "refresh_token"],
        }
        with httpx.Client(transport=Transport()) as client:
            registered = client.post(f"{self.url}/reg", json=app).raise_for_status().json()
        return {
            "type": "oauth2",
            "grant": "authorization_code",
            "authorizeUrl": f"{self.url}/auth",
            "tokenUrl": f"{self.url}/token",
            "scope": "openid",
            "clientId": registered["client_id"],
            "clientSecret": registered["client_secret"],
        }

    def answer(self, authorization_url, answer="allow", account="manager@example.com"):
        """Signs in without a browser. Gives the URL that the provider sends the person back to."""
        with httpx.Client(base_url=self.url, transport=Transport()) as client:
            consent = client.get(authorization_url).headers["location"]
            resume = client.post(consent, data={"answer": answer, "account": account})
            return client.get(resume.headers["location"]).headers["location"]

    def inspect(self, auth, token):
        return self._post("/token/introspection", auth, token).json()

    def revoke(self, auth, token):
        self._post("/token/revocation", auth, token)

    def _post(self, path, auth, token):
        app = (auth["clientId"], auth["clientSecret"])
        with httpx.Client(base_url=self.url, auth=app, transport=Transport()) as client:
            return client.post(path, data={"token": token}).raise_for_status()


@pytest.fixture(scope="session")
def provider(tmp_path_factory):
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    if not shutil.which("node"):
        give_up("Node isn't installed")
    if not (_FOLDER / "node_modules").is_dir():
        give_up("oidc-provider isn't installed: `make test` installs it, given npm")
    errors = tmp_path_factory.mktemp("provider") / "stderr"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        errors.open("w") as stderr,
        subprocess.Popen(["node", "server.js"], cwd=_FOLDER, stderr=stderr, **pipes) as process,
    ):
        lines = (line.strip() for line in process.stdout)
        url = next((line for line in lines if line.startswith("http://")), None)
        assert url, errors.read_text()
        yield Provider(url)
