import pytest

from tests.chat.model import ScriptedModel


@pytest.fixture
def model():
    with ScriptedModel() as running:
        yield running
