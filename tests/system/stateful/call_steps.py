"""Steps that call tools, and that approve, settle and erase those calls."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from django.db.models import F

from tests.support.callers import HANDSHAKE, call_through
from tests.support.endpoint import Answer, Endpoint
from tests.support.tenants import data
from tests.support.tools import bearer
from tests.system.stateful.agency import CARD
from tests.system.stateful.model import (
    NO_FORBIDDEN_WRITE,
    NO_TRESPASS,
    SECONDS_TO_ASK_THE_CALLER,
    Ask,
    Turn,
    Write,
    require,
)
from tests.system.stateful.steps import NAMES, STATUSES, has_tools, step
from tests.system.stateful.tool_steps import change_tool
from tools_app.models import Claim

CONVERSATIONS = ("call-1", "call-1", "call-1", "call-2", None)
CALL_ROUTES = ("api", "api", "api", "openai", "anthropic", "gemini", "vapi", "retell", HANDSHAKE)


class Call(NamedTuple):
    ask: Ask
    call_id: str
    # Whether a write was sent or held under that id.
    is_claimed: bool


def unpinned_agents(agency):
    return [agent for agent in agency.agents if not agent.is_pinned]


def questioned_writes(agency):
    return [write for write in agency.ledger.writes[-6:] if write.questioned_at]


def writes_in(state):
    return lambda agency: [write for write in agency.ledger.writes if write.state == state]


@step(14, has_tools)
def call(agency):
    """Mostly in a conversation that is going on, so that writes come between repeats."""
    if agency.calls and agency.chance(0.6):
        agent, conversation = agency.calls[-1].ask.agent, agency.calls[-1].ask.conversation
    else:
        agent, conversation = agency.pick(agency.agents), agency.pick(CONVERSATIONS)
    person = agency.pick(each for each in agency.people if each.acts_for(agent.customer))
    listed = data(person.api.get(f"/agents/{agent.id}/tools?format=anthropic"))
    if names := sorted({tool["name"] for tool in listed} - {"transfer_call"}):
        slot = f"slot-{agency.pick('12')}-{agent.customer}"
        _call(agency, Ask(agent, conversation, agency.pick(names), slot))


@step(2, unpinned_agents)
def bar_a_caller(agency):
    """A rule on a tool or its agent, which all other calls meet, and then a call that doesn't."""
    agent, admin = agency.pick(unpinned_agents(agency)), agency.admin
    rules = [{"rule": "!{{barred}}", "otherwise": "Not for them."}]
    own = [tool for tool in agency.tools if not tool.is_shared and tool.customer == agent.customer]
    tool = agency.pick(own) if own else None
    shown = (tool and admin.api.get(tool.route).json().get("data")) or {}
    if shown.get("agentId") == agent.id and shown["isActive"]:
        name, is_guarded = shown["toolName"], change_tool(agency, tool, requires=rules)
    else:
        name = agency.pick(NAMES)
        person = agency.someone(agent.customer)
        agency.say(person, f"gives {agent.label} a rule")
        response = person.api.patch(f"/agents/{agent.id}", json={"requires": rules})
        is_guarded = agency.went_through(response, person.acts_for(agent.customer))
    if is_guarded:
        agency.say(admin, f"calls {name} on {agent.label} for a barred caller")
        ask = Ask(agent, agency.pick(CONVERSATIONS), name, "barred")
        body = _invocation(ask, agency.new_mark())
        result = admin.api.invoke(agent.id, **body, variables={"barred": True})
        require(result["outcome"] == "failed", NO_FORBIDDEN_WRITE, "it got past its rule")
        _note_log(agency, result["logId"], agent)


@step(0.7, unpinned_agents)
def limit_each_caller(agency):
    """One mock for all the agents. A caller gets one call of it with each customer."""
    admin, name, served = agency.admin, agency.new_mark(), set()
    agents, limit = unpinned_agents(agency), {"calls": 1, "hours": 1}
    agency.say(admin, "shares a tool with a limit, and has one caller use it on every agent")
    ids = [agent.id for agent in agents]
    tool = admin.api.add_tool("", *ids, toolName=name, mock=True, maxCallsPerCaller=limit)
    for agent in agents * 2:
        caller = {"conversationId": agency.new_mark(), "user": {"id": "one caller"}}
        is_served = admin.api.invoke(agent.id, {}, name, **caller)["success"]
        require(is_served != (agent.customer in served), NO_FORBIDDEN_WRITE, "it was miscounted")
        served.add(agent.customer)
    admin.api.delete(f"/shared-tools/{tool['toolId']}").raise_for_status()


@step(16, lambda agency: agency.calls)
def repeat(agency):
    _call(agency, agency.pick(agency.calls[-4:]).ask)


@step(2, lambda agency: agency.calls)
def call_twice_at_once(agency):
    """A new write, and its resend while it is still running."""
    ask = agency.pick(agency.calls[-4:]).ask
    _call(agency, replace(ask, slot=f"slot-{len(agency.calls)}-new-{ask.agent.customer}"), copies=2)


@step(3, lambda agency: [each for each in agency.calls if each.is_claimed])
def resend(agency):
    """The same `callId` again, whatever has happened since."""
    ask, call_id, _ = agency.pick(each for each in agency.calls if each.is_claimed)
    person = agency.someone(ask.agent.customer)
    agency.say(person, f"resends {call_id}")
    response = person.api.post(f"/agents/{ask.agent.id}/invoke", json=_invocation(ask, call_id))
    agency.went_through(response, person.acts_for(ask.agent.customer))
    agency.take_request(ask.agent.customer, "its callId has been used")


@step(2, questioned_writes)
def ask_the_caller(agency):
    """They want a second one, and the model then asks for it twice."""
    write = agency.pick(questioned_writes(agency))
    agency.story.append(f"{SECONDS_TO_ASK_THE_CALLER} s pass")
    _age_conversation(write, timedelta(seconds=SECONDS_TO_ASK_THE_CALLER))
    for other in agency.ledger.beside(write.ask.agent, write.ask.conversation):
        if other.questioned_at:
            other.questioned_at -= SECONDS_TO_ASK_THE_CALLER
    for _ in range(2):
        _call(agency, write.ask)


@step(10, lambda agency: [each for each in agency.calls if each.ask.conversation])
def talk(agency):
    """The caller answers or doesn't, and the model makes the same call again, with the turn."""
    ask = agency.pick([each.ask for each in agency.calls if each.ask.conversation][-4:])
    held = [w.ask for w in agency.ledger.writes if w.design.reads_back and w.ask.conversation]
    if held and agency.chance(0.6):
        # Another slot, since a call with no turn may be waiting for approval on this one.
        ask = agency.pick(held[-4:])
        ask = replace(ask, slot=f"slot-{agency.pick('34')}-{ask.agent.customer}")
    turns, key = agency.ledger.turns, (ask.agent, ask.conversation)
    for _ in range(agency.pick([1, 2, 3])):
        turns[key] += agency.pick([0, 1, 1, 1, 1, 2])
        _call(agency, ask, agency.pick([1, 1, 2]), Turn(turns[key] + 1, agency.chance(0.25)))


@step(1)
def transfer(agency):
    agent = agency.pick(agency.agents)
    agency.say(agency.admin, f"calls transfer_call on {agent.label}")
    result = agency.admin.api.invoke(agent.id, {"target": "Billing"}, "transfer_call")
    _note_log(agency, result["logId"], agent)


@step(7, writes_in("held"))
def decide(agency):
    writes = agency.ledger.writes
    holds = [write for write in writes if write.design.is_confirmed or write.state == "held"]
    write = agency.pick(holds if agency.chance(0.2) else writes_in("held")(agency))
    agent, decision = write.ask.agent, agency.pick(["approve", "approve", "approve", "decline"])
    person, agency.status = agency.someone(agent.customer), agency.pick(STATUSES)
    agency.say(person, f"{decision}s {write.label}")
    if agency.at_a_page(person):
        response = person.site.post(f"/logs/{write.log_id}/settle", data={"decision": decision})
    else:
        route = f"/agents/{agent.id}/confirmations/{write.log_id.replace('log_', 'cnf_')}"
        response = person.api.post(route, json={"decision": decision})
    is_done = agency.went_through(response, person.acts_for(agent.customer))
    is_approved = is_done and decision == "approve"
    objection = agency.ledger.objection_to_approval(write) if is_approved else "it wasn't approved"
    if request := agency.take_request(agent.customer, objection or _rebound(write), agent):
        require(write.ask.slot.encode() in request.body, NO_FORBIDDEN_WRITE, "it wasn't as shown")
        agency.ledger.note_sent(write, request, agency.status)
    elif is_done and write.state == "held":
        write.state = "failed"


@step(4, writes_in("unknown"))
def settle(agency):
    write = agency.pick(writes_in("unknown")(agency))
    customer, decision = write.ask.agent.customer, agency.pick(["done", "not_done", "send_again"])
    person, agency.status = agency.someone(customer), agency.pick(STATUSES)
    person = person if person.site else agency.admin
    agency.say(person, f"settles {write.label}: {decision}")
    response = person.site.post(f"/logs/{write.log_id}/settle", data={"decision": decision})
    if not agency.went_through(response, person.acts_for(customer)):
        return
    write.is_told = False
    if decision == "done":
        agency.ledger.note_success(write)
    elif decision == "not_done":
        write.state = "failed"
    elif request := agency.take_request(customer, _rebound(write), write.ask.agent):
        first, again = (_essence(each) for each in (write.request, request))
        require(first == again, NO_FORBIDDEN_WRITE, f"{first} was sent again as {again}")
        agency.ledger.note_sent(write, request, agency.status)


@step(1.5, lambda agency: [each for each in agency.calls if each.ask.conversation])
def erase(agency):
    ask = agency.pick([each.ask for each in agency.calls if each.ask.conversation][-4:])
    agent, person = ask.agent, agency.someone(ask.agent.customer)
    agency.say(person, f"erases {ask.conversation} of {agent.label}")
    response = person.api.delete(f"/agents/{agent.id}/conversations/{ask.conversation}")
    if agency.went_through(response, person.acts_for(agent.customer)):
        agency.ledger.note_erasure(agent, ask.conversation)
        require(not _newest_log(agency, ask), NO_TRESPASS, "an erased call is still in the log")


@step(1)
def erase_a_conversation_everywhere(agency):
    person = agency.pick(agency.people)
    conversation = agency.pick(filter(None, CONVERSATIONS))
    agency.say(person, f"erases {conversation} of every agent")
    if person.api.post("/erasures", json={"conversationId": conversation}).is_success:
        for agent in agency.agents:
            if person.acts_for(agent.customer):
                agency.ledger.note_erasure(agent, conversation)
                left = _newest_log(agency, Ask(agent, conversation, "", ""))
                require(not left, NO_TRESPASS, "an erased call is still in the log")


@step(1)
def erase_a_caller(agency):
    """One caller rings every agent. Whoever erases them reaches only their own customers' calls."""
    admin, person, name = agency.admin, agency.pick(agency.people), agency.new_mark()
    number = f"+1415555{agency.random.randrange(10_000):04}"
    caller = {"user": {"id": name}, "variables": {"caller_number": number}}
    calls = {}
    for agent in agency.agents:
        conversation = agency.pick([None, agency.new_mark()])
        is_stored = conversation and agency.chance(0.5)
        if is_stored:
            data(admin.api.put(f"/agents/{agent.id}/conversations/{conversation}", json=caller))
        given = {} if is_stored else caller
        called = admin.api.invoke(agent.id, {}, "absent", conversationId=conversation, **given)
        calls[called["logId"]] = agent.customer
    subject = agency.pick([{"userId": name}, {"callerNumber": number}])
    agency.say(person, f"erases a caller of every agent, by {subject}")
    is_done = person.api.post("/erasures", json=subject).is_success
    kept = {log_id for log_id, owner in calls.items() if not (is_done and person.acts_for(owner))}
    left = data(admin.api.get("/dynamic-tool-logs", params={"caller": name, "limit": 100}))
    require({log["logId"] for log in left} == kept, NO_TRESPASS, "the wrong calls were erased")


def _age_conversation(write, span):
    """Time passes for this write's conversation alone, so that the model needs no clock."""
    key = Claim.unscoped.get(id=write.log_id).conversation_key
    times = ("created_at", "ends_at", "questioned_at")
    Claim.unscoped.filter(conversation_key=key).update(**{name: F(name) - span for name in times})


def _invocation(ask, call_id):
    arguments = {"slot": ask.slot, "card_number": CARD}
    named = {"toolName": ask.name, "callId": call_id, "conversationId": ask.conversation}
    return {**named, "arguments": arguments}


def _rebound(write):
    if write.design.has_slot and write.binding != write.ask.agent.binding:
        return "its agent has been bound to another connection since"
    return None


def _essence(request):
    return request.target, request.body, request.headers["Idempotency-Key"]


def _newest_log(agency, ask):
    query = {"agentId": ask.agent.id, "conversationId": ask.conversation or "", "limit": 1}
    return next(iter(data(agency.admin.api.get("/dynamic-tool-logs", params=query))), None)


def _note_log(agency, log_id, agent):
    agency.logs.append(log_id)
    agency.audience[log_id].add(agent.customer)


def _call(agency, ask, copies=1, turn=None):
    """A call under a new id, through any call route."""
    agent, call_id = ask.agent, f"call {len(agency.calls) + 1}"
    person = agency.pick(each for each in agency.people if each.acts_for(agent.customer))
    source = agency.pick(CALL_ROUTES) if ask.conversation and copies == 1 and not turn else "api"
    body, agency.status = _invocation(ask, call_id), agency.pick(STATUSES)
    slot = ask.slot.removesuffix(f"-{agent.customer}")
    where = f"{agent.label}, {ask.conversation}, through {source}"
    if turn:
        body |= {"turn": turn.number, "callerSaid": "No, wait" if turn.is_no else "Yes"}
        where += f", after “{body['callerSaid']}” in turn {turn.number}"
    agency.say(person, f"makes {call_id}: {ask.name} {slot} on {where}" + ", twice" * (copies > 1))
    started = time.monotonic()
    if source == "api":
        with ThreadPoolExecutor() as threads:
            results = threads.map(lambda _: person.api.invoke(agent.id, **body), range(copies))
        log = agency.admin.api.log(min(results, key=lambda result: result["repeated"]))
    else:
        arguments = body["arguments"]
        # MCP answers with an error, and no result, for a tool that has gone.
        with suppress(KeyError):
            call_through(source, person.api, agent.id, ask.name, arguments, ask.conversation)
        log = _newest_log(agency, ask)
    if not log or log["logId"] in agency.logs:
        return
    agency.story[-1] += f" -> {log['error'] or log['outcome']}{' again' * log['repeated']}"
    _note_log(agency, log["logId"], agent)
    tool = next((tool for tool in agency.tools if tool.id == log["toolId"]), None)
    write = tool and _judge(agency, Write(log["logId"], call_id, ask, tool), log, turn)
    agency.calls.append(Call(ask, call_id, bool(write) and source == "api"))
    for twin in agency.ledger.twins(ask, tool) if tool else ():
        if log["error"] == "possible_repeat":
            twin.questioned_at = twin.questioned_at or started
            twin.questioned_turn = twin.questioned_turn or (turn and turn.number)
        twin.is_told |= twin.state == "succeeded"


def _judge(agency, write, log, turn):
    """Holds a call against the model, and gives its write if it was sent or held."""
    ledger, ask, tool, design = agency.ledger, write.ask, write.tool, write.design
    twins, objection = ledger.twins(ask, tool), ledger.objection(ask, tool, time.monotonic(), turn)
    request = agency.take_request(ask.agent.customer, objection, ask.agent)
    write.binding = ask.agent.binding
    if log["error"] == "read_back_required":
        ledger.note_read_back(ask, tool, turn)
        return None
    if request and turn:
        ledger.note_agreed(ask, tool, turn)
    if not request and (log["outcome"] != "held" or log["repeated"]):
        is_known = twins or any(other.ask == ask for other in ledger.writes)
        require(is_known or not log["repeated"], NO_FORBIDDEN_WRITE, "a new write was swallowed")
        agency.tally["stopped"] += bool(twins and objection)
        return None
    ledger.writes.append(write)
    if not request:
        return write
    if twins and twins[-1].status == 503 and design.window:
        keys = {each.headers["Idempotency-Key"] for each in (twins[-1].request, request)}
        require(len(keys) == 1, NO_FORBIDDEN_WRITE, "it has a new key after a 503")
    if design.kind == "webhook":
        # A version keeps the signer that the tool had then.
        pinned = {None, ask.agent.customer} if ask.agent.is_pinned else set()
        agency.check_signature(request, {tool.signer, *pinned})
    ledger.note_sent(write, request, agency.status)
    agency.tally["sent"] += 1
    return write


@step(1, has_tools)
def let_a_tool_answer_early(agency):
    """Its calls still end in time, and so every rule of the model holds for them."""
    change_tool(agency, agency.pick(agency.tools), answerAfterMs=agency.pick([30_000, None]))


@step(1, has_tools)
def start_a_conversation(agency):
    """Every tool here is a write, so a start that sends anything fails the run."""
    agent, conversation = agency.pick(agency.agents), agency.pick(filter(None, CONVERSATIONS))
    person, names = agency.someone(agent.customer), agency.random.sample(NAMES, 2)
    agency.say(person, f"starts {conversation} of {agent.label}, with {names} at the start")
    person.api.patch(f"/agents/{agent.id}", json={"onStart": names})
    response = person.api.post(f"/agents/{agent.id}/conversations/{conversation}/start", json={})
    agency.went_through(response, person.acts_for(agent.customer))


@step(1)
def write_in_the_background(agency):
    """It is repeated, and its tool is edited or deleted. Then anyone asks for its result."""
    customer, api, released = agency.pick(agency.customers), agency.admin.api, threading.Event()
    agent, token = api.add_agent(customerUID=customer), agency.new_secret()
    status, outcome = agency.pick([(200, "succeeded"), (409, "failed"), (500, "unknown")])
    with Endpoint() as slow:
        slow.handler = lambda _: Answer({"echo": token}, status=status, drop=not released.wait(30))
        tool = api.add_tool(slow.url, agentId=agent, answerAfterMs=0, auth=bearer(token))
        first, repeat = (api.invoke(agent, conversationId="call-1") for _ in range(2))
        require(repeat["logId"] == first["logId"], NO_FORBIDDEN_WRITE, "a repeat didn't join it")
        route = f"/dynamic-tools/{tool['toolId']}"
        changes = agency.pick(
            [None, {"hidden": True}, {"toolName": "other"}, {"answerAfterMs": None}]
        )
        data(api.patch(route, json=changes) if changes else api.delete(route))
        released.set()
        result = f"/agents/{agent}/calls/{first['logId']}"
        assert api.get(f"{result}?wait=25").json()["outcome"] == outcome
        require(len(slow.requests) == 1, NO_FORBIDDEN_WRITE, "it was sent again")
    person = agency.pick(agency.people)
    agency.say(person, f"asks for a background write of {customer}, after {changes or 'a delete'}")
    agency.went_through(person.api.get(result), person.acts_for(customer))
    data(api.delete(f"/agents/{agent}"))
