import threading

import pytest

from tests.support.endpoint import Answer
from tests.support.tenants import schema
from tests.support.writes import SLOT


@pytest.fixture
def add(api, agent, endpoint):
    endpoint.handler = lambda _: Answer({"booking": len(endpoint.requests)}, status=201)

    def add(**fields):
        return api.add_tool(endpoint.url, agent, parameterSchema=schema(slot="string"), **fields)

    return add


@pytest.fixture
def book(api, agent):
    def book(arguments=SLOT, via=api, **fields):
        return via.invoke(agent, arguments, **{"conversationId": "c", **fields})

    return book


@pytest.fixture
def release(add, endpoint):
    """The endpoint answers once this is called. It comes after `add`, to replace its handler."""
    released, statuses = threading.Event(), []

    def answer(_):
        is_released = released.wait(60)
        return Answer({"booking": 1}, status=statuses[0], drop=not is_released)

    def release(status=201):
        statuses.append(status)
        released.set()

    endpoint.handler = answer
    yield release
    release()
