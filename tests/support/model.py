"""A loopback model that says what a test scripts, in each provider's wire format."""

import json
from dataclasses import dataclass

from tests.support.endpoint import Answer, Endpoint
from tests.support.tenants import data

KEY = "sk-model-key-0123456789"
PROVIDERS = {"openai": "gpt-4o", "anthropic": "claude-sonnet-4-5", "gemini": "gemini-2.5-flash"}


@dataclass
class Say:
    text: str = ""
    # Each is a name and its arguments.
    calls: tuple = ()


def call(name, arguments=None, text=""):
    return Say(text, ((name, {} if arguments is None else arguments),))


class ScriptedModel(Endpoint):
    """Each item of the script is text, a `Say`, an `Answer`, or a function of the request."""

    def __init__(self, **options):
        super().__init__(**options)
        self.script = []
        self.otherwise = "Done."
        self.handler = self._answer

    def will(self, *script):
        self.script += script

    @property
    def last(self):
        return self.requests[-1].json()

    def fields(self, api, provider="openai"):
        """An agent's `model`, with the key in a new connection."""
        connection = {
            "name": f"Model {len(data(api.get('/connections')))}",
            "origins": [self.url],
            "auth": {"type": "bearer", "token": KEY},
        }
        return {
            "provider": provider,
            "name": PROVIDERS[provider],
            "baseUrl": f"{self.url}/v1" if provider == "openai" else self.url,
            "connectionId": data(api.post("/connections", json=connection))["connectionId"],
        }

    def _answer(self, received):
        item = self.script.pop(0) if self.script else self.otherwise
        item = item(received.json()) if callable(item) else item
        if isinstance(item, Answer):
            return item
        say = Say(item) if isinstance(item, str) else item
        route = received.target
        write = _gemini if "/models/" in route else _anthropic if "/messages" in route else _openai
        whole, frames = write(say)
        if received.json().get("stream") or "streamGenerateContent" in route:
            return streamed(frames)
        return Answer(whole)


def streamed(frames):
    return Answer(body=map(_frame, frames), headers={"Content-Type": "text/event-stream"})


def openai_chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {
        "id": "c",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "m",
        "choices": [choice],
    }


def _frame(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _pieces(text):
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def _openai(say):
    # As some compatible servers do, it numbers the calls of every reply from 0.
    calls = [
        {
            "id": f"call_{index}",
            "type": "function",
            "function": {
                "name": name,
                "arguments": sent if isinstance(sent, str) else json.dumps(sent),
            },
        }
        for index, (name, sent) in enumerate(say.calls)
    ]
    finish = "tool_calls" if calls else "stop"
    message = {"role": "assistant", "content": say.text or None, "tool_calls": calls or None}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    frames = [openai_chunk({"content": piece}) for piece in _pieces(say.text)]
    for index, each in enumerate(calls):
        opening = {**each, "index": index, "function": {**each["function"], "arguments": ""}}
        rest = [
            {"index": index, "function": {"arguments": piece}}
            for piece in _pieces(each["function"]["arguments"])
        ]
        frames += [openai_chunk({"tool_calls": [part]}) for part in (opening, *rest)]
    whole = {
        "id": "c",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [choice],
    }
    return whole, [*frames, openai_chunk({}, finish)]


def _anthropic(say):
    blocks = [{"type": "text", "text": say.text}] if say.text else []
    blocks += [
        {"type": "tool_use", "id": f"toolu_{index}", "name": name, "input": sent}
        for index, (name, sent) in enumerate(say.calls)
    ]
    usage = {"input_tokens": 1, "output_tokens": 1}
    stop = {"stop_reason": "tool_use" if say.calls else "end_turn", "stop_sequence": None}
    head = {"id": "m", "type": "message", "role": "assistant", "model": "m", "usage": usage}
    frames = [{"type": "message_start", "message": {**head, "content": []}}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty = {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(say.text)]
        else:
            empty, pieces = {"input": {}}, _pieces(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        frames += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            *({"type": "content_block_delta", "index": index, "delta": each} for each in deltas),
            {"type": "content_block_stop", "index": index},
        ]
    frames += [{"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]
    return {**head, **stop, "content": blocks}, frames


def _gemini(say):
    def reply(parts, **ending):
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **ending}]}

    calls = [
        {"functionCall": {"name": name, "args": sent}, "thoughtSignature": "c2lnbmVk"}
        for name, sent in say.calls
    ]
    frames = [reply([{"text": piece}]) for piece in _pieces(say.text)]
    whole = reply([{"text": say.text}] * bool(say.text) + calls, finishReason="STOP")
    return whole, [*frames, reply(calls or [{"text": ""}], finishReason="STOP")]
