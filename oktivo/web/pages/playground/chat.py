"""A chat turn as lines of JSON, each with the text or the markup that its event adds to the page.

The stream runs on the server's event loop, holds no database connection, and draws on a thread.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress

from django.db import connections
from django.http import QueryDict, StreamingHttpResponse
from django.template.loader import render_to_string

from agents_app.chat.events import Event
from agents_app.selectors import get_agent
from oktivo.accounts.access import Scope
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject, dump_json, parse_json
from oktivo.web.gateway.chat_turns import open_turn
from oktivo.web.pages.base import POST, ActorRequest, page
from oktivo.web.pages.playground.caller import SOURCE, read_caller, read_version
from oktivo.web.pages.playground.explanations import explain_call, explain_ending
from tools_app.runtime import run_sync


@page(Scope.INVOKE, methods=POST)
def take_turn(request: ActorRequest, agent_id: str) -> StreamingHttpResponse:
    actor, agent = request.actor, get_agent(request.actor, agent_id)
    fields = {**read_caller(request.POST), **_read_said(request.POST), "stream": True}
    version = read_version(request)
    connections.close_all()
    events = run_sync(
        lambda runtime: open_turn(runtime, actor, agent.id, fields, source=SOURCE, version=version)
    )
    # Without this header, nginx would keep the lines until the turn ends.
    headers = {"X-Accel-Buffering": "no"}
    return StreamingHttpResponse(_draw(events), "application/x-ndjson", headers=headers)


def _read_said(sent: QueryDict) -> JsonObject:
    answers = zip(sent.getlist("call_id"), sent.getlist("output"), strict=False)
    if outputs := [{"id": call_id, "output": _read_output(text)} for call_id, text in answers]:
        return {"toolOutputs": outputs}
    return {"message": sent.get("message", "").replace("\r\n", "\n")}


def _read_output(text: str) -> Json:
    with suppress(Invalid):
        return parse_json(text)
    return text.replace("\r\n", "\n")


async def _draw(events: AsyncGenerator[Event, None]) -> AsyncIterator[bytes]:
    is_silent = True
    async with aclosing(events):
        async for event in events:
            line = {"type": event["type"]}
            if event["type"] == "text":
                line["text"] = event["text"]
            else:
                context: JsonObject = {"event": event}
                if event["type"] == "tool_result":
                    context["explanation"] = explain_call(event)
                elif event["type"] == "done":
                    context["remark"] = explain_ending(event, is_silent=is_silent)
                line["html"] = await asyncio.to_thread(
                    render_to_string, "playground/event.html", context
                )
            if event["type"] != "text" or event["text"].strip():
                is_silent = event["type"] not in ("text", "error")
            yield dump_json(line) + b"\n"
