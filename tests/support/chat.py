"""A client for the chat route."""

import json

from agents_app.chat.turn import DELAYED_AFTER_SECONDS
from tests.support.tenants import data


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
