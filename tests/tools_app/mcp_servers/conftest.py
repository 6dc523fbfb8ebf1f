import pytest

from tests.tools_app.mcp_servers.scripted import Scripted


@pytest.fixture
def remote():
    with Scripted() as running:
        yield running
