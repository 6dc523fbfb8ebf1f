import pytest

from tests.support.endpoint import Endpoint


@pytest.fixture
def elsewhere():
    """An endpoint at another origin."""
    with Endpoint() as running:
        yield running
