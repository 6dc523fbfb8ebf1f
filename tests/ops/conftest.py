import pytest

from tests.support.install import Install


@pytest.fixture
def install(tmp_path):
    with Install(tmp_path) as made:
        yield made
