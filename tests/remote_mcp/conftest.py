import pytest

from tests.remote_mcp.scripted import Scripted


@pytest.fixture
def remote():
    with Scripted() as running:
        yield running
