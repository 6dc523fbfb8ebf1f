"""Starts a turn of a chat. `open_turn` is the one way in, for the route, the pages and MCP."""

import asyncio
import time
from collections.abc import AsyncGenerator
from typing import Annotated, Self

from django.utils import timezone
from pydantic import AfterValidator, Field, StringConstraints, model_validator

from agents_app.chat.events import CONFIRM, Event
from agents_app.chat.lease import Lease, take_lease
from agents_app.chat.model_client import Access, ModelFailed, Prompt, open_credential, plan_access
from agents_app.chat.turn import Turn, TurnInput
from agents_app.conversations import conversation_key
from oktivo.accounts.access import Actor, Scope
from oktivo.core.agent import Context, Instructions, ModelChoice, Temperature
from oktivo.core.api_model import ApiModel, ForeignId, Name, without
from oktivo.core.auth import NO_AUTH, Credential
from oktivo.core.errors import Forbidden, Invalid
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.origins import origin_of
from oktivo.core.results import CallFailure
from oktivo.web.envelope import failure
from oktivo.web.gateway.chat_tools import ChatToolExecutor, ToolChoice, compile_details
from tools_app.runtime import Call, Runtime, Toolbox, owners_of, store_context

Message = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200_000)]

_TOKEN_SECONDS = 10


def _check_model_name(name: str) -> str:
    # Gemini takes it in the URL's path.
    if any(mark in name for mark in ("..", "?", "#", "%", "\\")):
        raise ValueError("This isn't a model's name")
    return name


class Options(ToolChoice):
    instructions: Instructions | None = None
    model_name: Annotated[Name, AfterValidator(_check_model_name)] | None = None
    temperature: Temperature | None = None


class ToolOutput(ApiModel):
    id: ForeignId
    output: Json


class ChatRequest(Options, Context):
    message: Message | None = None
    tool_outputs: tuple[ToolOutput, ...] | None = None
    conversation_id: ForeignId | None = None
    stream: bool = Field(default=False, description="Answer with server-sent events")

    @model_validator(mode="after")
    def _check_one_input(self) -> Self:
        if self.message and self.tool_outputs:
            raise ValueError("Send either message or toolOutputs, not both")
        return self


class TurnFailed(ModelFailed):
    """A turn that ended with an `error` event. Its conversation can go on."""

    def __init__(self, error: Event, conversation_id: str) -> None:
        super().__init__(error["message"])
        self.status = error["status"]  # type: ignore[misc]
        self.body = failure(self) | {"conversationId": conversation_id}


async def open_turn(
    runtime: Runtime,
    actor: Actor,
    agent_id: str,
    fields: JsonObject,
    *,
    source: str = "chat",
    version: int | None = None,
    can_confirm: bool = True,
) -> AsyncGenerator[Event, None]:
    """Starts a turn and gives its events. Raises a `Refusal` if it can't start."""
    actor.require(Scope.INVOKE)
    toolbox = await runtime.catalog.toolbox(actor, agent_id, version)
    sent = ChatRequest.parse(fields)
    said = TurnInput(sent.message or "", {each.id: each.output for each in sent.tool_outputs or ()})
    if not (said.message or said.outputs):
        raise Invalid.missing("message")
    if said.message == CONFIRM and not can_confirm:
        raise Forbidden("Only a person can approve a held call")
    if said.outputs and not sent.conversation_id:
        raise Invalid.missing("conversationId")
    if (model := toolbox.agent.model) is None:
        raise Invalid.about("model", "This agent has no model: give it one in order to chat")
    runtime.warm_up.begin(toolbox)
    access = await _open_access(runtime, toolbox, model)
    owners = owners_of(toolbox, origin_of(model.url), "chat")
    runtime.capacity.check(owners)
    conversation_id = sent.conversation_id or new_id("cnv")
    lease = await take_lease(runtime.query, conversation_key(toolbox.agent_id, conversation_id))
    try:
        options = _carry_options(lease, sent, said)
        details, agent = options.available_tool_details or (), toolbox.agent
        added = await asyncio.to_thread(compile_details, details, agent.tool_callback_url)
        context = Call(
            "",
            conversation_id=conversation_id,
            user=sent.user_fields,
            variables=sent.variables or {},
            source=source,
            version=version,
            can_confirm=can_confirm,
            hands_back=True,
        )
        tools = ChatToolExecutor(runtime, actor, agent_id, options, added, context)
        tools.choose(toolbox)
        instructions = agent.instructions if options.instructions is None else options.instructions
        prompt = Prompt(
            access,
            options.model_name or model.name,
            model.temperature if options.temperature is None else options.temperature,
            f"{instructions}\n\n{agent.region().describe_today(timezone.now())}".lstrip(),
            sent.stream,
        )
        turn = Turn(lease, tools, prompt, said, conversation_id)
        if sent.user or sent.variables is not None:
            await store_context(runtime, toolbox, conversation_id, sent)
    except BaseException:
        await lease.release()
        raise
    runtime.spawn(turn.run(), runtime.capacity.take(owners, is_call=False))
    return turn.listen()


async def talk(
    runtime: Runtime, actor: Actor, agent_id: str, fields: JsonObject, *, can_confirm: bool = True
) -> JsonObject:
    """A whole turn, as the fields of `ChatReply`. Raises a `Refusal`."""
    turn = await open_turn(runtime, actor, agent_id, fields, can_confirm=can_confirm)
    events = [event async for event in turn]
    for event in events:
        if event["type"] == "error":
            raise TurnFailed(event, events[-1]["conversationId"])
    return without(events[-1], frozenset({"type"}))


def _carry_options(lease: Lease, sent: ChatRequest, said: TurnInput) -> Options:
    """An output or an approval goes on under the options of the request that it answers."""
    given = sent.model_dump(mode="json", include=set(Options.model_fields), exclude_none=True)
    lease.history.options = lease.history.options | given if said.is_answer else given
    return Options.model_validate(lease.history.options, extra="ignore")


async def _open_access(runtime: Runtime, toolbox: Toolbox, model: ModelChoice) -> Access:
    if not model.connection_id:
        if not model.base_url:
            raise Invalid.about("model.connectionId", "Choose a connection with the model's key")
        return plan_access(model, Credential(NO_AUTH, frozenset({origin_of(model.url)})))
    credential = await runtime.query(
        open_credential, model, toolbox.organization_id, toolbox.customer_id
    )
    if not credential.auth.uses_tokens:
        return plan_access(model, credential)
    try:
        token = await runtime.tokens.get(credential.auth, time.monotonic() + _TOKEN_SECONDS)
    except CallFailure as error:
        raise ModelFailed(f"The model couldn't be asked. {error.detail}") from None
    return plan_access(model, credential, token.value)
