"""Each promise holds on both real frameworks, against a real server."""

import asyncio
import importlib
import inspect
import json
import runpy
import threading
from dataclasses import replace
from unittest.mock import AsyncMock, Mock

import pytest

from oktivo.client import AsyncOktivo, OktivoError
from oktivo.web.pages.agents.snippets import list_snippets
from tests.client.voice.phone import until
from tests.support.endpoint import Answer, Endpoint
from tests.support.model import Say, call
from tests.support.servers import ROOT, wait_for
from tests.support.tenants import data, schema
from tests.support.tools import route

BOOK = call("book", {"slot": "S7"})
LINES = {"start": "One moment.", "delayed": "Still working.", "failed": "The diary is down."}

# Pipecat imports it, and Python 3.11 and 3.12 warn of its removal.
pytestmark = pytest.mark.filterwarnings("ignore:'audioop' is deprecated:DeprecationWarning")


def on_a_loop(test):
    def run(**fixtures):
        asyncio.run(test(**fixtures))

    run.__signature__ = inspect.signature(test)
    return run


@pytest.fixture(params=["livekit", "pipecat"])
def stack(request):
    """Imported late, so that only the worker that runs these tests pays for it."""
    return importlib.import_module(f"tests.client.voice.on_{request.param}")


@pytest.fixture
def agent(api):
    return api.add_agent(transfers=[{"name": "Billing", "number": "+14155550123"}])


@pytest.fixture
def dial(stack, client, agent):
    return lambda *call, **options: stack.Phone(stack.OktivoTools(agent, *call, **options))


@pytest.fixture
def add_booking(api, agent, endpoint):
    endpoint.reply({"reference": "R-4711"})
    parameters = schema("slot", slot="string")
    return lambda **fields: api.add_tool(endpoint.url, agent, parameterSchema=parameters, **fields)


@pytest.fixture
def diary_may_answer(add_booking, endpoint):
    event = threading.Event()
    endpoint.handler = lambda _: event.wait(30) and Answer({"reference": "R-4711"})
    yield event
    event.set()


@on_a_loop
async def test_a_booking_is_read_back_until_the_caller_agrees(dial, add_booking, endpoint):
    add_booking(readBack="{{slot}}. Shall I book it?", messages=LINES)
    async with dial() as phone:
        assert "Shall I book it?" in await phone.talk("Book S7", BOOK, "S7, yes?")
        assert phone.heard == ["S7, yes?"]
        await phone.talk("No, wait", BOOK, "S7, are you sure?")
        assert not endpoint.requests
        assert "R-4711" in await phone.talk("Yes please", BOOK, "Booked.")
    assert phone.heard[-2:] == ["One moment.", "Booked."]
    assert len(endpoint.requests) == 1


@on_a_loop
async def test_an_interrupted_booking_goes_through_and_is_told(
    dial, add_booking, endpoint, diary_may_answer
):
    add_booking(messages=LINES)
    async with dial(delayed_after=0.05) as phone:
        phone.script.append(BOOK)
        await phone.speak("Book S7")
        await until(lambda: endpoint.requests and "Still working." in phone.heard)
        assert phone.heard == ["One moment.", "Still working."]
        await phone.interrupt()
        await phone.talk("Is there parking?", "There is.")
        phone.script.append("You are booked.")
        diary_may_answer.set()
        prompt = await phone.hear("You are booked.")
    assert "R-4711" in prompt
    assert "CANCELLED" not in prompt
    assert "One moment." not in prompt
    assert len(endpoint.requests) == 1


@on_a_loop
async def test_a_background_result_is_told_when_it_comes(
    dial, add_booking, endpoint, diary_may_answer
):
    add_booking(answerAfterMs=0)
    async with dial() as phone:
        assert "STILL_RUNNING" in await phone.talk("Book S7", BOOK, "I'm on it.")
        assert "R-4711" not in await phone.talk("Is there parking?", "There is.")
        phone.script.append("You are booked.")
        diary_may_answer.set()
        assert "R-4711" in await phone.hear("You are booked.")
    assert len(endpoint.requests) == 1


@on_a_loop
async def test_hanging_up_cuts_off_no_booking(dial, api, add_booking, endpoint, diary_may_answer):
    add_booking()
    async with dial(conversation_id="call-17") as phone:
        phone.script.append(Say(calls=(("book", {"slot": "S7"}), ("book", {"slot": "S8"}))))
        await phone.speak("Book S7, then S8")
        await until(lambda: endpoint.requests)
        asyncio.get_running_loop().call_later(0.1, diary_may_answer.set)
    assert [request.json()["slot"] for request in endpoint.requests] == ["S7", "S8"]


@pytest.mark.parametrize(
    "wait", [{"readBack": "{{slot}}?"}, {"requiresConfirmation": True}, {"answerAfterMs": 0}]
)
@on_a_loop
async def test_a_write_made_with_one_that_waits_is_not_sent(
    dial, api, agent, add_booking, diary_may_answer, wait
):
    add_booking(**wait)
    with Endpoint() as other:
        api.add_tool(other.url, agent, toolName="cancel")
        async with dial() as phone:
            phone.script.append(Say(calls=(("book", {"slot": "S7"}), ("cancel", {}))))
            await phone.speak("Move me to S7")
            await until(lambda: other.requests or "because book" in "".join(phone.prompts))
            assert not other.requests
            await until(lambda: "Unscripted." in phone.remembered())
            phone.script.append(call("cancel", {}))
            await phone.speak("Just cancel")
            await until(lambda: other.requests)
            # LiveKit doesn't hang up while a tool is running.
            diary_may_answer.set()


@on_a_loop
async def test_the_start_names_the_call_and_fills_the_prompt(
    dial, stack, api, agent, add_booking, endpoint
):
    add_booking(path="/{{caller_number}}")
    who = {"toolName": "who", "method": "GET", "path": "/who/{{caller_number}}", "hidden": True}
    api.add_tool(endpoint.url, agent, **who)
    data(api.patch(f"/agents/{agent}", json={"onStart": ["who"]}))
    async with dial(stack.incoming_call("call-17", "+14155550100")) as phone:
        assert phone.oktivo.instructions.startswith("Today is")
        assert '{"who": {"reference": "R-4711"}}' in phone.oktivo.instructions
        await phone.talk("Book S7", BOOK, "Booked.")
    assert [each.target for each in endpoint.requests] == ["/who/%2B14155550100", "/%2B14155550100"]
    assert "alreadyDone" in api.invoke(agent, {"slot": "S7"}, conversationId="call-17")["result"]


@on_a_loop
async def test_a_call_can_try_a_version_that_isnt_pinned(dial, api, agent, add_booking, endpoint):
    tools = add_booking(path="/book"), add_booking(toolName="who", method="GET", path="/who")
    data(api.patch(route(tools[1]), json={"parameterSchema": schema()}))
    data(api.patch(f"/agents/{agent}", json={"onStart": ["who"]}))
    data(api.post(f"/agents/{agent}/versions", json={}))
    data(api.patch(f"/agents/{agent}", json={"onStart": []}))
    data(api.patch(route(tools[0]), json={"toolName": "reserve", "path": "/reserve"}))
    data(api.post(f"/agents/{agent}/versions", json={}))
    async with dial(version=1) as phone:
        await phone.talk("Book S7", BOOK, "Booked.")
    assert [each.target for each in endpoint.requests] == ["/who", "/book"]


@on_a_loop
async def test_a_hold_is_decided_only_by_the_callbacks_yes_or_no(dial, add_booking, endpoint):
    add_booking(requiresConfirmation=True)
    holds, decisions = [], asyncio.Queue()

    async def ask(hold):
        holds.append(hold["input"]["slot"])
        return await decisions.get()

    async with dial(on_hold=ask) as phone:
        decisions.put_nowait("a notice was sent")
        assert "AWAITING" in await phone.talk("S5", call("book", {"slot": "S5"}), "It is held.")
        decisions.put_nowait(False)
        assert "TOOL_REFUSED" in await phone.talk("S6", call("book", {"slot": "S6"}), "Declined.")
        await phone.talk("Book S7", BOOK, "I'm asking.")
        assert not endpoint.requests
        phone.script.append("Approved.")
        decisions.put_nowait(True)
        assert "R-4711" in await phone.hear("Approved.")
    assert holds == ["S5", "S6", "S7"]


@on_a_loop
async def test_a_transfer_is_made_by_the_callback_or_told_as_failed(dial):
    made, transfer = [], call("transfer_call", {"target": "Billing"})
    async with dial(on_transfer=made.append) as phone:
        assert "UNAVAILABLE" not in await phone.talk("Billing", transfer, "Goodbye.")
    assert [each["number"] for each in made] == ["+14155550123"]
    async with dial() as phone:
        assert "could not be transferred" in await phone.talk("Billing", transfer, "Sorry.")


@on_a_loop
async def test_an_empty_result_still_gets_a_reply(dial, add_booking, endpoint):
    add_booking()
    endpoint.reply([])
    async with dial() as phone:
        assert "[]" in await phone.talk("Book S7", BOOK, "Nothing came back.")


@pytest.mark.parametrize("stack", ["pipecat"], indirect=True)
@on_a_loop
async def test_pipecat_gets_no_ref_key_which_gemini_would_refuse(dial, add_booking, endpoint):
    add_booking()
    endpoint.reply({"rooms": [{"$ref": "a", "_ref": "b"}]})
    async with dial() as phone:
        told = await phone.talk("Book S7", BOOK, "Booked.")
    assert json.loads(json.loads(told)[-1]["content"]) == {"rooms": [{"_ref": "b", "__ref": "a"}]}


@on_a_loop
async def test_an_outage_is_unknown_only_for_a_write_that_may_have_left(dial, add_booking):
    add_booking(messages=LINES)
    add_booking(toolName="find", method="GET", messages={"failed": "No search today."})
    with Endpoint() as broken:
        broken.reply(drop=True)
        async with (
            AsyncOktivo() as working,
            dial(client=working) as phone,
            AsyncOktivo(broken.url) as phone.oktivo.client,
        ):
            prompt = await phone.talk("Find", call("find", {"slot": "S7"}), "I can't look.")
            assert "No search today." in prompt
            assert "OUTCOME_UNKNOWN" not in prompt
            assert "OUTCOME_UNKNOWN" in await phone.talk("Book S7", BOOK, "I'm not sure.")
            broken.__exit__()
            assert "The diary is down." in await phone.talk("Again", BOOK, "Not booked.")


@on_a_loop
async def test_the_phone_is_answered_in_an_outage_but_a_wrong_key_is_raised(dial, endpoint):
    endpoint.reply(body="Bad gateway", status=502)
    async with dial(url=endpoint.url) as phone:
        assert "tools are unavailable" in phone.oktivo.instructions
        await phone.talk("Hello?", "Hello.")
    with pytest.raises(OktivoError) as refused:
        await dial(api_key="wrong").oktivo.start()
    assert refused.value.status == 401


@pytest.fixture
def run_snippet(server, api, agent, add_booking):
    def run(slug, **names):
        add_booking()
        listed = list_snippets(agent, server.url, api.token)
        exec(next(each.code for each in listed if each.slug == slug), names)
        return names

    return run


@pytest.mark.parametrize("stack", ["livekit"], indirect=True)
@on_a_loop
async def test_the_livekit_snippet_makes_an_agent_with_the_tools(stack, run_snippet):
    job = stack.incoming_call("call-17", "+14155550100")
    made = await run_snippet("livekit")["make_agent"](job)
    await stack.end_job(job)
    assert "Today is" in made.instructions
    assert {tool.info.name for tool in made.tools} == {"book", "transfer_call"}


@pytest.mark.parametrize("stack", ["pipecat"], indirect=True)
@on_a_loop
async def test_the_pipecat_snippet_gives_a_pipeline_schemas_that_gemini_takes(
    stack, run_snippet, api, agent, endpoint
):
    from pipecat.adapters.llm.services.gemini_adapter import GeminiLLMAdapter

    dose = {"type": "number", "exclusiveMinimum": 0, "multipleOf": 0.5}
    rich = schema(dose=dose, unit={"type": "string", "const": "ml"})
    api.add_tool(endpoint.url, agent, toolName="dose", parameterSchema=rich)
    run_pipeline = AsyncMock()
    await run_snippet("pipecat", run_pipeline=run_pipeline)["bot"](stack.incoming_call("c", None))
    prompt, context = run_pipeline.call_args.args
    assert "Today is" in prompt
    (declared,) = GeminiLLMAdapter().to_provider_tools_format(context.tools)
    accepted = importlib.import_module("google.genai.types").Tool(**declared).function_declarations
    assert {each.name for each in accepted} == {"book", "dose", "transfer_call"}


@pytest.mark.parametrize("stack", ["livekit"], indirect=True)
@on_a_loop
async def test_the_livekit_example_greets_and_transfers(stack, client, agent, monkeypatch):
    monkeypatch.setenv("OKTIVO_AGENT_ID", agent)
    phone, job = stack.Phone(None), stack.incoming_call("call-17", "+14155550100")
    session = phone.make_session()
    monkeypatch.setattr("livekit.agents.AgentSession", lambda **models: session)
    phone.script.append("Hello.")
    await runpy.run_path(str(ROOT / "examples/livekit_agent.py"))["answer"](job)
    assert "Today is" in await phone.hear("Hello.")
    await phone.talk("Billing", call("transfer_call", {"target": "Billing"}), "Goodbye.")
    await session.aclose()
    await stack.end_job(job)
    assert job.transfer_sip_participant.call_args.args[1] == "tel:+14155550123"


def test_the_pipecat_example_books(client, agent, add_booking, model, monkeypatch, capsys):
    def type_lines():
        yield "Book S7\n"
        wait_for(lambda: len(model.requests) == 2)
        yield ""

    add_booking(messages=LINES)
    model.will(BOOK, "Booked.")
    # Pipecat never closes its OpenAI client, so the model ends each connection.
    answer, headers = model.handler, {"Content-Type": "text/event-stream", "Connection": "close"}
    model.handler = lambda request: replace(answer(request), headers=headers)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "model-key")
    monkeypatch.setattr("sys.stdin", Mock(readline=type_lines().__next__))
    asyncio.run(runpy.run_path(str(ROOT / "examples/pipecat_bot.py"))["main"](agent))
    assert capsys.readouterr().out.endswith("One moment.\nBooked.")
    assert "R-4711" in model.last["messages"][-1]["content"]
