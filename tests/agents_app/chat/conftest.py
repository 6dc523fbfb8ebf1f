import pytest

from tests.support.chat import Chat
from tests.support.endpoint import Endpoint
from tests.support.model import KEY
from tests.support.servers import Server
from tests.support.tenants import Api


@pytest.fixture(scope="package")
def elsewhere():
    with Endpoint() as running:
        yield running


@pytest.fixture(scope="package")
def operators_server(server, elsewhere):
    """One whose environment has all that the SDKs would pick up."""
    keys = ["OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY"]
    headers = ["OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"]
    urls = ["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"]
    env = dict.fromkeys(keys, "operators") | dict.fromkeys(headers, "X-Own: operators")
    with Server(**env, **dict.fromkeys(urls, elsewhere.url)) as running:
        yield running
    assert "Unclosed" not in running.output
    assert KEY not in running.output


@pytest.fixture
def api(api, operators_server):
    """So that one process, and not each, spends seconds on importing the three SDKs."""
    return Api(operators_server, api.token)


@pytest.fixture
def provider():
    return "openai"


@pytest.fixture
def chat(api, model, provider):
    return Chat(api, api.add_agent(model=model.fields(api, provider), instructions="Be brief."))
