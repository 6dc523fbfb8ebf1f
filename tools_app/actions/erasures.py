"""Erases a caller or a conversation across agents. Call these outside any transaction."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Self, TypeVar

from django.db.models import Q, QuerySet
from pydantic import model_validator

from agents_app.conversations import conversation_key
from agents_app.models import Agent, Conversation, ConversationCaller, Transcript
from logs_app.callers import (
    LONGEST_LOCAL_NUMBER,
    CallerKeys,
    digest_caller,
    digest_number,
    list_readings,
    read_number,
)
from logs_app.erasure import finish_erasure
from logs_app.models import IN_CONVERSATION, CallLog
from logs_app.selectors import get_log, visible_to
from oktivo.accounts.access import Actor, Scope
from oktivo.accounts.audit import record
from oktivo.connections.models import UserCredential
from oktivo.core.api_model import ApiModel, ForeignId, ReplyModel
from oktivo.core.caller import Caller
from oktivo.core.errors import Conflict, Invalid
from oktivo.core.jsonvalue import JsonObject
from oktivo.db.planner import unindexed
from tools_app.models import CallerCall, Revision, Tool
from tools_app.runtime import (
    Runtime,
    caller_limit_key,
    caller_mark,
    erase_calls,
    erase_conversations,
    mark_erased,
    run_sync,
)

T = TypeVar("T")

# Live calls wait for each commit, and PostgreSQL has only so many locks.
_PER_COMMIT = 100
_WHOLE_NUMBER = "Give the whole number, starting with + and its country code"


class ErasureRequest(ApiModel):
    caller_number: ForeignId | None = None
    user_id: ForeignId | None = None
    conversation_id: ForeignId | None = None

    @model_validator(mode="after")
    def _check_one_subject(self) -> Self:
        given = [value for value in vars(self).values() if value is not None]
        if len(given) != 1 or not given[0].strip():
            raise ValueError("Send exactly one of callerNumber, userId and conversationId")
        return self


class ErasureReply(ReplyModel):
    calls: int
    conversations: int


def erase(actor: Actor, *, fields: JsonObject) -> ErasureReply:
    actor.require(Scope.LOGS_WRITE)
    wanted = ErasureRequest.parse(fields)
    if wanted.conversation_id:
        return _erase_conversation(actor, _list_agent_ids(actor), wanted.conversation_id)
    if wanted.user_id:
        callers = [Caller(wanted.user_id)]
    else:
        callers = [Caller(number=each) for each in _resolve(actor, wanted.caller_number or "")]
    keys = [digest_caller(actor.organization_id, caller) for caller in callers]
    return _erase_caller(actor, keys, callers)


def erase_caller_of(actor: Actor, *, log_id: str) -> ErasureReply:
    """Works from the call's digests, so also for a caller whom its tool hides."""
    actor.require(Scope.LOGS_WRITE)
    log = get_log(actor, log_id)
    keys = CallerKeys(log.user_key, log.number_key)
    if not keys.known:
        raise Conflict("This call doesn't say who the caller was")
    return _erase_caller(actor, [keys], [Caller(log.user_id), Caller(number=log.caller_number)])


def erase_conversation_of(actor: Actor, *, log_id: str) -> ErasureReply:
    actor.require(Scope.LOGS_WRITE)
    log = get_log(actor, log_id)
    if not log.conversation_id:
        raise Conflict("This call is in no conversation")
    return _erase_conversation(actor, [log.agent_id], log.conversation_id)


def _resolve(actor: Actor, text: str) -> set[str]:
    """The forms in which one number may be stored. An erasure must not guess between two."""
    number = read_number(text)
    if number is None:
        raise Invalid.about("callerNumber", f"This is no phone number. {_WHOLE_NUMBER}")
    if not number.isdigit():
        return list_readings(text)
    readings = {digest_number(actor.organization_id, each): each for each in list_readings(text)}
    ending = CallerKeys(number=digest_number(actor.organization_id, number)).ending
    logs = CallLog.unscoped.filter(unindexed(visible_to(actor)), ending_key=ending)
    seen = {
        *logs.values_list("number_key", flat=True).distinct(),
        *_list_named(actor, readings).values_list("caller_key", flat=True),
    }
    found = {reading for key, reading in readings.items() if key in seen}
    if len(found - {number}) > 1 or (not found and len(number) <= LONGEST_LOCAL_NUMBER):
        raise Invalid.about("callerNumber", _WHOLE_NUMBER)
    return {number}.union(*map(list_readings, found - {number}))


def _erase_caller(
    actor: Actor, keys: Sequence[CallerKeys], callers: Sequence[Caller]
) -> ErasureReply:
    digests = tuple(key for each in keys for key in each.known)
    # First, so that a call that is under way now isn't logged after the search below.
    reach = actor.agent_id or actor.customer_id or actor.organization_id
    _commit(mark_erased, [caller_mark(reach, key) for key in digests], lambda _: digests)
    named = _list_named(actor, digests).values_list("agent_id", "conversation_id")
    conversations, calls, log_ids = set(named), list[str](), list[str]()
    for log_id, agent_id, conversation_id in _find_calls(actor, keys):
        log_ids.append(log_id)
        if conversation_id:
            conversations.add((agent_id, conversation_id))
        else:
            calls.append(log_id)
    _forget_counts(actor, callers, log_ids)
    _empty_vault(actor, {each.user for each in keys if each.user})
    erased = _commit(erase_calls, calls, lambda log_id: (log_id, *digests))
    erased += _erase_all(conversations)
    return _finish(actor, "a caller", erased, len(conversations))


def _erase_conversation(actor: Actor, agent_ids: list[str], conversation_id: str) -> ErasureReply:
    agents = {conversation_key(agent_id, conversation_id): agent_id for agent_id in agent_ids}
    _commit(mark_erased, list(agents), lambda key: key)
    logs = CallLog.unscoped.filter(IN_CONVERSATION, conversation_id=conversation_id)
    logged = logs.filter(unindexed(visible_to(actor))).values_list("agent_id", flat=True)
    having = set(logged) & set(agent_ids)
    for keys in _split(list(agents)):
        for rows in (Conversation.unscoped, Transcript.unscoped):
            having.update(
                agents[key] for key in rows.filter(id__in=keys).values_list("id", flat=True)
            )
    erased = _erase_all({(agent_id, conversation_id) for agent_id in having})
    return _finish(actor, "a conversation", erased, len(having))


def _erase_all(conversations: Collection[tuple[str, str]]) -> int:
    return _commit(erase_conversations, sorted(conversations), lambda each: conversation_key(*each))


def _finish(actor: Actor, subject: str, calls: int, conversations: int) -> ErasureReply:
    record(
        actor,
        "conversation.forgotten",
        "",
        subject,
        customer_id=actor.customer_id,
        is_cached=False,
        calls=calls,
        conversations=conversations,
    )
    finish_erasure()
    return ErasureReply.model_construct(calls=calls, conversations=conversations)


def _list_agents(actor: Actor) -> QuerySet[Agent]:
    """A deleted agent's logs and transcripts outlive it."""
    return actor.owned(Agent.unscoped.all(), agent_field="id")


def _list_agent_ids(actor: Actor) -> list[str]:
    return list(_list_agents(actor).values_list("id", flat=True))


def _list_named(actor: Actor, digests: Collection[str]) -> QuerySet[ConversationCaller]:
    own = _list_agents(actor).values("id")
    return ConversationCaller.unscoped.filter(caller_key__in=digests, agent_id__in=own)


def _find_calls(actor: Actor, callers: Sequence[CallerKeys]) -> set[tuple[str, str, str]]:
    matches = [Q(user_key=keys.user) for keys in callers if keys.user]
    matches += [Q(ending_key=k.ending, number_key=k.number) for k in callers if k.number]
    logs = CallLog.unscoped.filter(unindexed(visible_to(actor)))
    rows = logs.values_list("id", "agent_id", "conversation_id")
    return {row for match in matches for row in rows.filter(match)}


def _forget_counts(actor: Actor, callers: Sequence[Caller], log_ids: Sequence[str]) -> None:
    for ids in _split(log_ids):
        CallerCall.unscoped.filter(id__in=ids).delete()
    # A count may outlive its log. It is the customer's, so one agent's key doesn't reach it.
    if actor.agent_id or not CallerCall.unscoped.exists():
        return
    customers = set(_list_agents(actor).values_list("customer_id", flat=True))
    # Only a tool that has ever had such a limit can have counts.
    limited = Revision.unscoped.filter(fields__contains='"maxCallsPerCaller":{').values("tool")
    tools = actor.owned_or_shared(Tool.unscoped.filter(id__in=limited))
    keys = [
        caller_limit_key(customer_id, tool_id, caller.identity)
        for tool_id, owner in tools.values_list("id", "customer_id")
        for customer_id in ([owner] if owner else customers)
        for caller in callers
        if caller.identity
    ]
    for some in _split(keys):
        CallerCall.unscoped.filter(caller_key__in=some).delete()


def _empty_vault(actor: Actor, user_keys: Collection[str]) -> None:
    """The vault is the customer's, so one agent's key doesn't reach it."""
    if not user_keys or actor.agent_id:
        return
    vault = actor.owned(UserCredential.unscoped.all())
    for user_id in list(vault.values_list("user_id", flat=True).distinct()):
        if digest_caller(actor.organization_id, Caller(user_id)).user in user_keys:
            vault.filter(user_id=user_id).delete()


def _commit(
    handler: Callable[[list[T]], Sequence[Any] | None],
    items: Sequence[T],
    lock_for: Callable[[T], str | tuple[str, ...]],
) -> int:
    """Writes in the batch writer, in order with live calls. Returns how many logs were erased."""

    async def write(runtime: Runtime) -> int:
        erased = 0
        for some in _split(items):
            submit = runtime.writer.submit
            commits = [submit(handler, item, lock=lock_for(item), durable=True) for item in some]
            erased += sum(count or 0 for count in await asyncio.gather(*commits))
        return erased

    return run_sync(write)


def _split(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _PER_COMMIT] for start in range(0, len(items), _PER_COMMIT))
