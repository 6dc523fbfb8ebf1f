"""An agent that is offered only some tools doesn't lose one in silence."""

import pytest

from tests.support.tenants import data
from tests.support.tools import edit, route
from tests.support.wizard import BASICS, Wizard

BILLING = [{"name": "Billing", "number": "+14155550123"}]


def available(api, agent):
    return data(api.get(f"/agents/{agent}"))["availableTools"]


@pytest.mark.parametrize("is_inline", [True, False])
def test_the_list_follows_a_rename_and_its_undoing(api, endpoint, is_inline):
    agent = api.add_agent(availableTools=["book", "ask"])
    stranger = api.add_agent(availableTools=["book"])
    owner = {"agentId": agent} if is_inline else {}
    tool = api.add_tool(endpoint.url, *([] if is_inline else [agent]), **owner)
    edit(api, tool, toolName="reserve")
    assert (available(api, agent), available(api, stranger)) == (["reserve", "ask"], ["book"])
    assert api.invoke(agent, toolName="reserve")["success"]
    data(api.delete(route(tool)))
    data(api.post(f"{route(tool)}/restore", json={"revision": 1}))
    assert available(api, agent) == ["book", "ask"]


def test_a_rename_offers_nothing_that_was_left_out_or_hidden(api, endpoint):
    without, hiding = api.add_agent(availableTools=[]), api.add_agent(availableTools=["book"])
    api.add_tool(endpoint.url, agentId=hiding)
    edit(api, api.add_tool(endpoint.url, without, hiding), toolName="reserve")
    assert (available(api, without), available(api, hiding)) == ([], ["book"])


def test_a_pinned_version_keeps_the_old_name(api, endpoint):
    agent = api.add_agent(availableTools=["book"])
    tool = api.add_tool(endpoint.url, agent)
    data(api.post(f"/agents/{agent}/versions"))
    data(api.patch(f"/agents/{agent}", json={"liveVersion": 1}))
    edit(api, tool, toolName="reserve")
    assert api.invoke(agent)["success"]


def test_a_first_transfer_is_offered_and_the_page_says_when_it_isnt(site, api):
    agent = api.add_agent(availableTools=["book"])
    row = {f"transfers_{k}": v for k, v in {**BILLING[0], "digit": "", "when": ""}.items()}
    assert site.post(f"/agents/{agent}/tools", data=row).status_code == 302
    assert api.invoke(agent, {"target": "Billing"}, "transfer_call")["success"]
    assert "can't transfer" not in site.get(f"/agents/{agent}/tools").text

    data(api.patch(f"/agents/{agent}", json={"availableTools": ["book"]}))
    data(api.patch(f"/agents/{agent}", json={"transfers": [{**BILLING[0], "digit": "1"}]}))
    assert available(api, agent) == ["book"]
    assert "can't transfer" in site.get(f"/agents/{agent}/tools").text


@pytest.mark.parametrize(
    ("names", "is_warned"), [(["book"], True), (["find"], False), (None, False)]
)
def test_the_wizard_says_when_an_agent_wont_be_offered_a_new_tool(site, api, names, is_warned):
    wizard = Wizard(site, f"/tools/new/client?agent={api.add_agent(availableTools=names)}")
    wizard.post("basics", {**BASICS, "kind": "local"})
    assert ("Front desk is offered only some tools" in wizard.get("verify").text) == is_warned
