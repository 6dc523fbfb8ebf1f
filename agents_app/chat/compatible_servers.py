"""Makes a compatible server's reply what its provider's SDK expects, changing nothing it says.

Such servers leave out ids and counts, write arguments as objects, and ignore `stream`.
"""

# Not `jsonvalue`, which refuses the half of a surrogate pair that a piece of text may end in.
import json
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Protocol

import httpx2

from oktivo.core.agent import Provider
from oktivo.core.event_stream import data_of, read_lines
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import Json, JsonObject

_NO_USAGE = {"input_tokens": 0, "output_tokens": 0}


class StrayReply(Exception):
    """A 2xx response that isn't a model's reply. It carries the body's error, if any."""

    def __init__(self, error: Json) -> None:
        self.error = error


@dataclass(slots=True)
class _StreamedCall:
    index: int
    id: Json
    name: Json
    arguments: str = ""

    def is_followed_by(self, call_id: Json, name: Json, arguments: str) -> bool:
        """Some servers give all calls one index. Others repeat a call's name, or the whole call."""
        if not name or name != self.name:
            return bool(name)
        try:
            json.loads(self.arguments)
        except ValueError:
            return False
        return bool(call_id and call_id != self.id) or arguments not in ("", self.arguments)


class _ReplyRepairer(Protocol):
    """Repairs one reply, and keeps state between its stream's events."""

    # Whether a stream has said that it is complete.
    has_ended: bool
    # The event added to an incomplete stream, so that half a call isn't taken as whole.
    cut_off: JsonObject

    def repair_whole(self, reply: JsonObject) -> JsonObject: ...

    def repair_event(self, event: JsonObject) -> JsonObject: ...

    def split(self, reply: JsonObject) -> Iterator[JsonObject]:
        """Splits a whole reply into the events of a stream."""


def label_messages(body: bytes) -> bytes:
    """In a Responses request a message may leave out its type, but llama.cpp then refuses it."""
    request = json.loads(body)
    request["input"] = [{"type": "message", **item} for item in request["input"]]
    return json.dumps(request).encode()


async def repair_reply(
    provider: Provider, response: httpx2.Response, *, as_stream: bool
) -> httpx2.Response:
    if provider == "gemini" or not response.is_success:
        # Gemini's SDK asks for nothing that these servers leave out.
        return response
    repairer: _ReplyRepairer = _OpenAI() if provider == "openai" else _Anthropic()
    if as_stream:
        return httpx2.Response(200, stream=_Events(response, repairer))
    reply = json.dumps(_read_whole(await response.aread(), repairer))
    return httpx2.Response(200, text=reply, headers={"content-type": "application/json"})


def _read_whole(body: bytes, repairer: _ReplyRepairer) -> JsonObject:
    reply = None
    try:
        reply = json.loads(body)
        return repairer.repair_whole(reply)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise StrayReply(reply.get("error") if isinstance(reply, dict) else None) from None


class _Events(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response, repairer: _ReplyRepairer) -> None:
        self._response, self._mender = response, repairer

    async def __aiter__(self) -> AsyncIterator[bytes]:
        repairer, has_begun, other_lines = self._mender, False, []
        async for line in read_lines(self._response.aiter_bytes()):
            if (data := data_of(line)) is None:
                other_lines.append(line)
            elif data.strip() == b"[DONE]":
                repairer.has_ended = True
            elif data.strip():
                has_begun = True
                yield _frame(repairer.repair_event(json.loads(data)))
        if not has_begun:
            for event in repairer.split(_read_whole(b"\n".join(other_lines), repairer)):
                yield _frame(event)
        elif not repairer.has_ended:
            yield _frame(repairer.cut_off)

    async def aclose(self) -> None:
        await self._response.aclose()


class _OpenAI:
    cut_off: JsonObject = {"choices": [{"index": 0, "delta": {}, "finish_reason": "length"}]}

    def __init__(self) -> None:
        self.has_ended = False
        self._indexes = count()
        # The latest call for each index that the server sent.
        self._latest: dict[Json, _StreamedCall] = {}

    def repair_whole(self, reply: JsonObject) -> JsonObject:
        choice = reply["choices"][0]
        message = {**choice["message"], "role": "assistant"}
        for index, call in enumerate(message.get("tool_calls") or ()):
            call.update(id=call.get("id") or new_id("call"), type="function", index=index)
            call["function"]["arguments"] = _as_text(call["function"].get("arguments") or {})
        choices = [{**choice, "index": 0, "message": message}]
        return {"id": "", "object": "chat.completion", "model": "", "choices": choices}

    def repair_event(self, event: JsonObject) -> JsonObject:
        for choice in event.get("choices") or ():
            self.has_ended |= bool(choice.get("finish_reason"))
            for piece in (choice.get("delta") or {}).get("tool_calls") or ():
                self._repair_piece(piece)
        return {**event, "usage": None}

    def split(self, reply: JsonObject) -> Iterator[JsonObject]:
        yield {"choices": [{**choice, "delta": choice["message"]} for choice in reply["choices"]]}

    def _repair_piece(self, piece: JsonObject) -> None:
        function = piece["function"] = piece.get("function") or {}
        call_id, name, sent = piece.get("id"), function.get("name"), function.get("arguments")
        arguments = "" if sent is None else _as_text(sent)
        call = self._latest.get(piece.get("index"))
        if call is None or call.is_followed_by(call_id, name, arguments):
            call = self._latest[piece.get("index")] = _StreamedCall(
                next(self._indexes), call_id, name
            )
        else:
            function["name"] = piece["id"] = None
            arguments = "" if name and arguments == call.arguments else arguments
        call.arguments += arguments
        piece["index"], function["arguments"] = call.index, arguments


class _Anthropic:
    cut_off: JsonObject = {
        "type": "message_delta",
        "delta": {"stop_reason": "max_tokens"},
        "usage": _NO_USAGE,
    }
    has_ended = False

    def repair_whole(self, reply: JsonObject) -> JsonObject:
        head = {"id": "", "type": "message", "role": "assistant", "model": "", "usage": _NO_USAGE}
        blocks = [_name_block(block) for block in reply["content"]]
        return {**head, "content": blocks, "stop_reason": reply.get("stop_reason")}

    def repair_event(self, event: JsonObject) -> JsonObject:
        match event.get("type"):
            case "message_start":
                event["message"] = self.repair_whole({**event["message"], "content": []})
            case "content_block_start":
                event["content_block"] = _name_block(event["content_block"])
            case "message_delta" | "message_stop":
                self.has_ended, event["usage"] = True, _NO_USAGE
        return event

    def split(self, reply: JsonObject) -> Iterator[JsonObject]:
        yield {"type": "message_start", "message": {**reply, "content": []}}
        for index, block in enumerate(reply["content"]):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": reply["stop_reason"]}
        yield {"type": "message_delta", "delta": ending, "usage": _NO_USAGE}
        yield {"type": "message_stop"}


def _name_block(block: JsonObject) -> JsonObject:
    is_call = block.get("type") == "tool_use"
    return {"input": {}, **block, "id": block.get("id") or new_id("call")} if is_call else block


def _as_text(arguments: Json) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _frame(event: JsonObject) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()
