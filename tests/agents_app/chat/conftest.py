import json

import pytest

from agents_app.chat.turn import DELAYED_AFTER_SECONDS
from tests.support.endpoint import Endpoint
from tests.support.model import KEY
from tests.support.servers import Server
from tests.support.tenants import Api, data


class Chat:
    """One conversation with an agent."""

    def __init__(self, api, agent):
        self.api, self.agent = api, agent
        self.path = f"/agents/{agent}/chat"

    def body(self, message=None, **fields):
        return {"message": message, "conversationId": "c1", **fields}

    def post(self, message=None, **fields):
        return self.api.post(self.path, json=self.body(message, **fields))

    def say(self, message=None, **fields):
        return data(self.post(message, **fields))

    def stream(self, message=None, **fields):
        response = self.post(message, stream=True, **fields)
        assert response.headers["content-type"].startswith("text/event-stream"), response.text
        events = []
        for frame in response.text.strip().split("\n\n"):
            name, sent = frame.split("\n")
            events.append(json.loads(sent.removeprefix("data: ")))
            assert name == f"event: {events[-1]['type']}"
        if response.elapsed.total_seconds() >= DELAYED_AFTER_SECONDS:
            # A machine that stalls can make any call a delayed one.
            return [event for event in events if event["type"] != "tool_delayed"]
        return events

    def logs(self):
        rows = data(self.api.get("/dynamic-tool-logs", params={"agentId": self.agent}))
        return [self.api.log(row) for row in rows]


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
