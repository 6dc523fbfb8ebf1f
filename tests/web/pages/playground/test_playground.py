import json
import threading

import pytest
from playwright.sync_api import expect

from tests.support.browser import MARKUP, expect_toast
from tests.support.endpoint import Answer
from tests.support.model import call, openai_chunk, streamed
from tests.support.tenants import data, schema
from tests.support.wizard import second_click


@pytest.fixture
def talker(api, model):
    return api.add_agent(model=model.fields(api))


def expect_turn_ended(page):
    expect(page.get_by_role("button", name="Send", exact=True)).to_be_visible()


def answer(page, name):
    page.get_by_role("log").get_by_role("button", name=name).click()


def say(page, message):
    expect_turn_ended(page)
    page.get_by_label("Message").fill(message)
    page.keyboard.press("Enter")


def test_a_held_write_runs_only_once_approved(page, api, talker, model, endpoint):
    fields = {"parameterSchema": schema("day", day="string"), "path": "/{{branch}}/{{user.id}}"}
    api.add_tool(endpoint.url, talker, requiresConfirmation=True, **fields)
    model.will(call("book", {"day": "Mon"}), "Dropped.", call("book", {"day": MARKUP}), MARKUP)
    page.goto(f"/playground?agent={talker}")
    expect(page.get_by_text("Calls here are real")).to_be_visible()
    page.get_by_label("ID", exact=True).fill("u7")
    page.get_by_role("button", name="Add variable").click()
    page.get_by_label("Variable name").fill("branch")
    page.get_by_label("Variable value").fill("north")
    say(page, "Book Monday")
    answer(page, "Cancel")
    expect(page.get_by_text("Dropped.")).to_be_visible()
    say(page, MARKUP)
    expect(page.locator(".call").last).to_contain_text("Held")
    assert endpoint.requests == []

    answer(page, "Approve")
    expect(page.locator(".said")).to_have_text(["Book Monday", "Dropped.", MARKUP, MARKUP])
    expect(page.locator(".call .badge")).to_have_text(["Failed", "Succeeded"])
    assert [(r.target, r.json()) for r in endpoint.requests] == [("/north/u7", {"day": MARKUP})]
    log_id = page.get_by_role("link", name="View log").last.get_attribute("href").split("=")[1]
    assert api.log({"logId": log_id})["source"] == "playground"
    assert page.locator("#transcript img").count() == 0


def test_a_pending_calls_card_shows_its_result_when_it_comes(page, api, agent, endpoint):
    may_answer = threading.Event()
    endpoint.handler = lambda _: may_answer.wait(30) and Answer({"reference": "R-4711"})
    api.add_tool(endpoint.url, agent, answerAfterMs=0)
    page.goto(f"/playground?agent={agent}")
    page.get_by_role("button", name="Call tool").click()
    expect(page.locator(".call")).to_contain_text("carries on in the background")
    may_answer.set()
    expect(page.locator(".call")).to_contain_text("R-4711")
    assert len(endpoint.requests) == 1


def test_mocks_are_marked_and_the_admin_answers_a_local_tool(page, api, talker, model):
    api.add_tool("https://example.com", talker, mock=True)
    api.add_tool("", talker, toolName="weigh", kind="local")
    model.will(call("book"), call("weigh"), "It is light.")
    page.goto(f"/playground?agent={talker}")
    say(page, "Weigh it")
    page.get_by_label("Output of weigh").fill('{"kg": 3}')
    answer(page, "Send output")
    expect(page.get_by_text("It is light.")).to_be_visible()
    expect(page.locator(".call .badge")).to_have_text(["Mock", "Succeeded", "Succeeded"])
    assert json.loads(model.last["messages"][-1]["content"]) == {"kg": 3}


def test_words_show_as_they_come_and_an_error_leaves_the_chat_usable(page, talker, model):
    seen = threading.Event()

    def pieces():
        yield openai_chunk({"role": "assistant", "content": "One moment"})
        seen.wait(30)
        yield openai_chunk({"content": ", please."}, "stop")

    model.will(Answer({"error": {"message": "No credit"}}, status=402), streamed(pieces()))
    page.goto(f"/playground?agent={talker}")
    say(page, "Hello")
    expect(page.get_by_role("alert")).to_contain_text("No credit")
    say(page, "Again")
    expect(page.locator(".said.agent")).to_have_text("One moment")
    seen.set()
    expect(page.locator(".said.agent")).to_have_text("One moment, please.")

    page.get_by_role("button", name="Start over").click()
    say(page, "Afresh")
    expect(page.locator(".said")).to_have_text(["Afresh", "Done."])
    assert [message["content"] for message in model.last["messages"][1:]] == ["Afresh"]


def test_chat_tests_edits_that_callers_dont_get_yet(page, api, talker, model, endpoint):
    data(api.post(f"/agents/{talker}/versions"))
    data(api.patch(f"/agents/{talker}", json={"liveVersion": 1, "instructions": "Edited"}))
    api.add_tool(endpoint.url, talker, requiresConfirmation=True)
    model.will(call("book"), "Booked.")
    page.goto(f"/playground?agent={talker}&version=live")
    say(page, "Book it")
    answer(page, "Approve")
    expect(page.get_by_text("Booked.")).to_be_visible()
    assert model.last["messages"][0]["content"].startswith("Edited\n")
    assert len(endpoint.requests) == 1


def test_a_refused_turn_keeps_the_message(open_page, tenant, api):
    page = open_page(tenant.admin, refusals=[400])
    page.goto(f"/playground?agent={api.add_agent(model={'name': 'gpt-4o'})}")
    say(page, "Hello")
    expect_toast(page, "Choose a connection with the model's key")
    expect(page.get_by_label("Message")).to_have_value("Hello")


def test_a_tool_is_called_from_its_schema_with_no_model(page, api, agent, endpoint):
    parameters = schema("seats", seats="integer", note="string")
    api.add_tool(endpoint.url, agent, toolName="ask")
    api.add_tool(endpoint.url, agent, parameterSchema=parameters, requiresConfirmation=True)
    page.goto(f"/playground?agent={agent}")
    page.get_by_label("Tool", exact=True).select_option("book")
    expect(page.get_by_label("note")).to_be_visible()
    page.get_by_role("button", name="Call tool").click()
    expect(page.get_by_label("seats")).to_have_attribute("aria-invalid", "true")
    page.get_by_label("seats").fill("4")
    page.get_by_role("button", name="Call tool").click()
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".call")).to_contain_text("Succeeded")
    expect(page.locator(".call")).to_contain_text('"seats": 4')
    expect(page.locator(".call")).to_be_in_viewport()
    assert [request.json() for request in endpoint.requests] == [{"seats": 4}]
    page.get_by_role("radio", name="Chat").check()
    page.get_by_role("link", name="Add a model").click()
    expect(page.get_by_role("heading", name="Chat model")).to_be_in_viewport()


def test_a_runner_is_paused_resumed_and_stopped(open_page, tenant, api, agent):
    def report(status):
        sent = {"state": {}, "status": status, "commands": "pause_game, resume_game, stop_game"}
        return data(api.put(f"/agents/{agent}/runners/cart%2F1", json=sent))["command"]

    report("running")
    page = open_page(tenant.admin, timezone_id="UTC")
    page.clock.install()
    page.goto(f"/agents/{agent}")
    page.get_by_role("button", name="Pause").click()
    expect_toast(page, "cart/1 will pause")
    assert report("paused") == "pause_game"
    page.clock.fast_forward(3000)
    page.get_by_role("button", name="Resume").click()
    expect_toast(page, "cart/1 will resume")
    assert report("running") == "resume_game"
    page.get_by_role("button", name="Stop", exact=True).click()
    page.get_by_role("button", name="Stop runner").click()
    expect_toast(page, "cart/1 will stop")
    assert report("stopped") == "stop_game"


def test_a_double_click_approves_only_the_write_that_was_shown(page, api, talker, model, endpoint):
    days = schema("day", day="string")
    api.add_tool(endpoint.url, talker, requiresConfirmation=True, parameterSchema=days)
    model.will(call("book", {"day": "Mon"}), call("book", {"day": "Tue"}), "Booked one.")
    page.goto(f"/playground?agent={talker}")
    say(page, "Book both")
    answer(page, "Approve")
    expect(page.locator("[data-prompt]")).to_contain_text("Tue")
    second_click(page, page.get_by_role("button", name="Approve"))
    answer(page, "Cancel")
    expect(page.get_by_text("Booked one.")).to_be_visible()
    assert [request.json() for request in endpoint.requests] == [{"day": "Mon"}]


def test_after_back_the_page_names_the_agent_and_tool_that_it_calls(page, api, agent, endpoint):
    other = api.add_agent(name="Other")
    api.add_tool(endpoint.url, agent, toolName="ask", path="/ask")
    api.add_tool(endpoint.url, agent, parameterSchema=schema(note="string"))
    page.goto(f"/playground?agent={agent}")
    page.get_by_label("Tool", exact=True).select_option("book")
    expect(page.get_by_label("note")).to_be_visible()
    agents = page.get_by_label("Agent", exact=True)
    # Arrow keys only browse the list, and leaving it takes the choice back.
    agents.press("ArrowDown")
    expect(agents).to_have_value(other)
    agents.blur()
    expect(agents).to_have_value(agent)
    expect(page.get_by_label("note")).to_be_visible()
    agents.press("ArrowDown")
    agents.press("Enter")
    page.wait_for_url(f"**{other}")
    page.go_back()
    expect(page.get_by_label("Agent", exact=True)).to_have_value(agent)
    expect(page.get_by_label("Tool", exact=True)).to_have_value("ask")
    page.get_by_role("button", name="Call tool").click()
    expect(page.locator(".call")).to_contain_text("Succeeded")
    assert [request.target for request in endpoint.requests] == ["/ask"]
