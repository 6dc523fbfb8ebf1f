import pytest

from oktivo.client import Oktivo


@pytest.fixture
def client(api, server, monkeypatch):
    monkeypatch.setenv("OKTIVO_URL", server.url)
    monkeypatch.setenv("OKTIVO_API_KEY", api.token)
    with Oktivo() as opened:
        yield opened


@pytest.fixture
def agent(api, model):
    return api.add_agent(name="warehouse", model=model.fields(api))
