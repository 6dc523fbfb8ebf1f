"""Authoring over MCP: the management API's actions, as tools for a coding assistant."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import Field
from starlette.types import ASGIApp

from agents_app.selectors import get_agent
from oktivo.accounts.access import Actor, Feature, Scope
from oktivo.core.agent import Context, Instructions, ModelChoice
from oktivo.core.api_model import (
    ApiModel,
    ForeignId,
    Name,
    Paragraph,
    ReplyModel,
    json_names,
    without,
)
from oktivo.core.errors import Invalid, Refusal
from oktivo.core.formats import mcp
from oktivo.core.formats.schemas import inline_refs
from oktivo.core.jsonvalue import JsonObject, dump_json, json_text
from oktivo.core.kinds import KINDS, kinds_where
from oktivo.core.spec import Effect, ToolSpec
from oktivo.db.threads import with_connection
from oktivo.web.envelope import failure
from oktivo.web.gateway.chat_turns import ToolOutput, TurnFailed, talk
from oktivo.web.gateway.mcp_exchange import McpHandlers, McpToolCall, exchange
from oktivo.web.gateway.routes import CallRequest
from oktivo.web.operations import API_ROOT
from tools_app.actions.agents import save_agent
from tools_app.actions.tool_tests import run_tool_test
from tools_app.actions.tools import create_tool, update_tool
from tools_app.models import Tool
from tools_app.representation import ToolReply, present_saved_tool, present_tool
from tools_app.runtime import Trial
from tools_app.selectors import get_tool, list_tools, require_tools, tools_of

_PAGE = 100
# Field names that an assistant writes by habit, from the providers' own definitions.
_USUAL_NAMES = {"description": "toolDescription", "parameters": "parameterSchema", "url": "baseUrl"}
_CONFIG = (
    "The tool's fields. toolDescription tells the model when to use it. parameterSchema is a JSON "
    "Schema with a description for every property. baseUrl, method and path say where to send, and "
    '{{name}} stands for an argument, as in "/orders/{{order_id}}". Credentials go in auth, such '
    'as {"type": "bearer", "token": "…"}, or connectionId, and never in a header. With mock: true '
    "nothing is sent and no baseUrl is needed. All the fields: "
) + ", ".join(json_names(ToolSpec))
# An MCP server's tools are picked from it, and can't be written by hand.
_OWN_KINDS = kinds_where(lambda kind: not kind.is_from_server)
_TOOL_TYPES = " ".join(
    f"{name}: {KINDS[name].summary}{' The request is signed.' if KINDS[name].is_signed else ''}"
    for name in _OWN_KINDS
)

if TYPE_CHECKING:
    ToolType = str
else:
    ToolType = Literal[(*_OWN_KINDS, "client")]


class NewAgent(ApiModel):
    name: Name
    description: Paragraph = ""
    instructions: Instructions = Field(default="", description="The system prompt")
    model: ModelChoice | None = Field(default=None, description="What talk_to_agent runs on")
    customer_uid: Name | None = Field(default=None, description="Where there are several customers")


class NewTool(ApiModel):
    ai_agent_id: Name
    tool_type: ToolType = Field(description=f"{_TOOL_TYPES} client: Another name for request.")
    name: Name = Field(description="In snake_case, such as lookup_order")
    config: JsonObject = Field(description=_CONFIG)


class ToolChanges(ApiModel):
    tool_id: Name
    name: Name | None = None
    config: JsonObject = Field(default={}, description="The fields to change, as in create_tool")


class ToolQuery(ApiModel):
    ai_agent_id: Name | None = Field(default=None, description="Only this agent's tools")
    after: Name | None = Field(default=None, description="The previous page's next")


class ToolTrial(Context):
    tool_id: Name
    arguments: JsonObject = {}
    ai_agent_id: Name | None = Field(default=None, description="Whose variables to use")
    saved: JsonObject | None = None


class Talk(Context):
    ai_agent_id: Name
    message: str | None = None
    tool_outputs: tuple[ToolOutput, ...] | None = Field(
        default=None, description="In place of a message, to answer a reply's toolCalls"
    )
    conversation_id: ForeignId | None = Field(default=None, description="To go on with one")


class NewAgentReply(ReplyModel):
    ai_agent_id: str
    name: str
    mcp_url: str


class ToolPage(ReplyModel):
    tools: list[ToolReply]
    next: str | None


async def _create_agent(request: CallRequest, sent: NewAgent) -> JsonObject:
    agent, _ = await request.runtime.query(save_agent, request.actor, fields=sent.to_json())
    mcp_url = f"{request.base_url}{API_ROOT}/agents/{agent.id}/mcp"
    return NewAgentReply.model_construct(
        ai_agent_id=agent.id, name=agent.name, mcp_url=mcp_url
    ).to_json()


async def _create_tool(request: CallRequest, sent: NewTool) -> JsonObject:
    kind = "request" if sent.tool_type == "client" else sent.tool_type
    named = {"toolName": sent.name, "kind": kind, "agentId": sent.ai_agent_id}
    fields = {"strict": True, **_tool_fields(sent.config), **named}
    return await request.runtime.query(lambda: _present(create_tool(request.actor, fields=fields)))


async def _update_tool(request: CallRequest, sent: ToolChanges) -> JsonObject:
    changes = _tool_fields(sent.config) | ({"toolName": sent.name} if sent.name else {})
    update = partial(update_tool, request.actor, tool_id=sent.tool_id, changes=changes)
    return await request.runtime.query(lambda: _present(update()))


async def _list_tools(request: CallRequest, sent: ToolQuery) -> JsonObject:
    return await request.runtime.query(_page_of_tools, request.actor, sent)


async def _test_tool(request: CallRequest, sent: ToolTrial) -> JsonObject:
    fields = sent.model_dump(exclude={"tool_id", "ai_agent_id"})
    test_input = Trial.parse({**fields, "agentId": sent.ai_agent_id})
    tool = await request.runtime.query(get_tool, request.actor, sent.tool_id)
    # A test blocks its thread until the endpoint answers, so it can't use a query thread.
    test = partial(run_tool_test, request.actor, tool=tool, test_input=test_input)
    return dict(await asyncio.to_thread(with_connection, test))


async def _talk(request: CallRequest, sent: Talk) -> JsonObject:
    fields = sent.model_dump(mode="json", exclude={"ai_agent_id"}, exclude_unset=True)
    try:
        # In chat a message can approve a held call. A model writes this one, so it must not.
        reply = await talk(
            request.runtime, request.actor, sent.ai_agent_id, fields, can_confirm=False
        )
    except TurnFailed as failed:
        return failed.body
    hold = reply["confirmation"]
    return {**reply, "confirmation": hold and without(hold, frozenset({"confirm"}))}


def _tool_fields(config: JsonObject) -> JsonObject:
    return {_USUAL_NAMES.get(name, name): value for name, value in config.items()}


def _present(tool: Tool) -> JsonObject:
    return present_saved_tool(tool).to_json()


def _page_of_tools(actor: Actor, wanted: ToolQuery) -> JsonObject:
    actor.require(Scope.TOOLS_READ, Feature.DYNAMIC_TOOLS)
    tools = list_tools(actor)
    if wanted.ai_agent_id:
        agent = get_agent(actor, wanted.ai_agent_id)
        require_tools(agent)
        tools = tools_of(agent)
    found = list(tools.filter(id__gt=wanted.after or "").order_by("id")[: _PAGE + 1])
    following = found[_PAGE - 1].id if len(found) > _PAGE else None
    shown = [present_tool(tool) for tool in found[:_PAGE]]
    return ToolPage.model_construct(tools=shown, next=following).to_json()


class _AuthoringTool(NamedTuple):
    description: str
    scope: Scope
    effect: Effect
    arguments_model: type[ApiModel]
    run: Callable[[CallRequest, Any], Awaitable[JsonObject]]


_TOOLS = {
    "create_ai_agent": _AuthoringTool(
        "Create an agent, and get its aiAgentId.",
        Scope.AGENTS_WRITE,
        "write",
        NewAgent,
        _create_agent,
    ),
    "create_tool": _AuthoringTool(
        "Create a tool that an agent can call at once. It is strict unless config says otherwise.",
        Scope.TOOLS_WRITE,
        "write",
        NewTool,
        _create_tool,
    ),
    "update_tool": _AuthoringTool(
        "Change some of a tool's fields. The change holds for the next call.",
        Scope.TOOLS_WRITE,
        "idempotent_write",
        ToolChanges,
        _update_tool,
    ),
    "list_tools": _AuthoringTool(
        "List tools with all their fields but their secrets.",
        Scope.TOOLS_READ,
        "read",
        ToolQuery,
        _list_tools,
    ),
    "test_tool": _AuthoringTool(
        "Really send a tool's request. Gives the request, the response and what a model would get.",
        Scope.TOOLS_WRITE,
        "write",
        ToolTrial,
        _test_tool,
    ),
    "talk_to_agent": _AuthoringTool(
        "Send a message to an agent that has a model, and get its answer. Its tools really run.",
        Scope.INVOKE,
        "write",
        Talk,
        _talk,
    ),
}


async def author(request: CallRequest) -> ASGIApp:
    return await exchange(request, McpHandlers(_describe_tools, partial(_run_tool, request)))


@cache
def _describe_tools() -> bytes:
    tools = [
        {
            "name": name,
            "description": f"{tool.description} Needs the scope {tool.scope}.",
            "inputSchema": inline_refs(tool.arguments_model.model_json_schema()),
            "annotations": mcp.annotations(tool.effect),
        }
        for name, tool in _TOOLS.items()
    ]
    return dump_json({"tools": tools})


async def _run_tool(request: CallRequest, tool_request: McpToolCall) -> JsonObject:
    if (tool := _TOOLS.get(tool_request.name)) is None:
        raise Invalid(f"There is no tool {tool_request.name}")
    try:
        request.actor.require(tool.scope)
        reply = await tool.run(request, tool.arguments_model.parse(tool_request.arguments))
    except Refusal as refusal:
        reply = failure(refusal)
    return mcp.tool_result(reply, json_text(reply), is_error=reply.get("success") is False)
