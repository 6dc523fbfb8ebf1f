import pytest

from tests.support.mcp_server import Scripted


@pytest.fixture
def remote():
    with Scripted() as running:
        yield running
