"""The playground says in words what happened, and remembers whom it pretends to be."""

import pytest
from playwright.sync_api import expect

from tests.support.endpoint import Answer
from tests.support.model import call, openai_chunk, streamed

SAID = {"caller-conversation_id": "c1", "message": "Hello"}


@pytest.mark.parametrize(
    ("text", "finish", "remarks"),
    [("We open at", "length", ["cut off"]), ("", "stop", ["was empty"]), ("At nine.", "stop", [])],
)
def test_an_empty_or_cut_reply_is_pointed_out(site, api, model, text, finish, remarks):
    agent = api.add_agent(model=model.fields(api))
    model.otherwise = lambda _: streamed(
        [openai_chunk({"content": text}), openai_chunk({}, finish)]
    )
    lines = site.post(f"/playground/{agent}/chat", data=SAID).text
    assert [each for each in ("cut off", "was empty") if each in lines] == remarks


def test_a_failure_is_explained_in_chat_and_in_a_single_call(site, api, model, endpoint):
    agent = api.add_agent(model=model.fields(api))
    api.add_tool(endpoint.url, agent, method="GET", effect="read")
    endpoint.handler = lambda _: Answer({}, status=404)
    model.will(call("book"))
    for mode in ("chat", "call"):
        answer = site.post(f"/playground/{agent}/{mode}", data={**SAID, "tool": "book"})
        assert "The other system found nothing there" in answer.text


def test_the_pretend_user_survives_a_reload_without_their_token(page, agent):
    page.goto(f"/playground?agent={agent}")
    page.get_by_text("More about them").click()
    page.get_by_label("Auth token").fill("secret-token")
    page.get_by_label("ID", exact=True).fill("u7")
    page.get_by_role("button", name="Add variable").click()
    page.get_by_label("Variable name").fill("branch")
    page.evaluate("oktivo.sealed.recall('caller')")
    page.reload()
    expect(page.get_by_label("ID", exact=True)).to_have_value("u7")
    expect(page.get_by_label("Variable name")).to_have_value("branch")
    expect(page.get_by_label("Auth token")).to_have_value("")
