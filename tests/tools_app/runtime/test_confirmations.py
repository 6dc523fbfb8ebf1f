from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest
from django.db import OperationalError, transaction
from django.utils import timezone

from tests.support.tenants import data, schema
from tools_app.actions.calls import expire_holds
from tools_app.models import Claim


@pytest.fixture
def tool(api, agent, endpoint):
    return api.add_tool(
        endpoint.url,
        agent,
        displayName="Refund",
        requiresConfirmation=True,
        parameterSchema=schema(amount="integer"),
        fixedParams={"site": "{{site}}"},
    )


@pytest.fixture
def hold(api, agent, tool):
    data(api.patch(f"/agents/{agent}", json={"variables": {"site": "north"}}))
    return lambda: api.invoke(agent, {"amount": "42"}, conversationId="c")


@pytest.fixture
def decide(api, agent):
    def decide(held, decision="approve", via=api):
        route = f"/agents/{agent}/confirmations/{held['confirmation']['id']}"
        return via.post(route, json={"decision": decision}).json()

    return decide


def test_approval_runs_exactly_what_was_shown(hold, decide, api, agent, endpoint):
    held = hold()
    assert (held["outcome"], held["result"]["error"]) == ("held", "AWAITING_APPROVAL")
    shown = held["confirmation"]
    assert (shown["name"], shown["displayName"], shown["input"]) == (
        "book",
        "Refund",
        {"amount": 42},
    )
    assert hold()["confirmation"] == shown
    assert endpoint.requests == []

    data(api.patch(f"/agents/{agent}", json={"variables": {"site": "south"}}))
    assert decide(held)["success"]
    assert endpoint.requests[0].json() == {"amount": 42, "site": "north"}
    log = api.log(held)
    notes = ["Repaired amount: text read as a number", "Approved by Key: Test"]
    assert (log["outcome"], log["notes"]) == ("succeeded", notes)


def test_approvals_at_once_run_the_call_once(hold, decide, api, second_api, endpoint):
    held = hold()
    endpoint.reply({"refund": 1}, delay=0.1)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda via: decide(held, via=via), [api, second_api] * 3))
    assert [result["result"] for result in results] == [{"refund": 1}] * 6
    assert len(endpoint.requests) == 1


def test_a_declined_call_never_runs_and_may_be_asked_for_again(hold, decide, api, endpoint):
    held = hold()
    assert decide(held, "decline")["result"]["error"] == "TOOL_REFUSED"
    assert (decide(held)["error"], api.log(held)["error"]) == ("declined", "declined")
    assert hold()["confirmation"]["id"] != held["confirmation"]["id"]
    assert endpoint.requests == []


@pytest.mark.parametrize("is_swept", [False, True])
def test_a_hold_expires(hold, decide, api, endpoint, is_swept):
    held = hold()
    claim = Claim.unscoped.filter(id=held["logId"])
    claim.update(ends_at=timezone.now())
    if is_swept:
        expire_holds()
    assert decide(held)["error"] == api.log(held)["error"] == "confirmation_expired"
    assert (claim.get().sealed_call, endpoint.requests) == ("", [])


def test_a_sweep_that_fails_halfway_leaves_the_hold_to_the_next(hold, api):
    held = hold()
    refusal = patch("tools_app.runtime.claims.amend_log", side_effect=OperationalError)
    # In one transaction, so that the server's own sweep can't come first.
    with transaction.atomic():
        Claim.unscoped.filter(id=held["logId"]).update(ends_at=timezone.now())
        with refusal, pytest.raises(OperationalError):
            expire_holds()
    expire_holds()
    assert api.log(held)["error"] == "confirmation_expired"


@pytest.mark.parametrize(
    "change", [{"path": "/other"}, {"isActive": False}, {"auth": {"type": "bearer", "token": "t"}}]
)
def test_a_hold_does_not_run_once_its_tool_has_changed(hold, decide, api, tool, endpoint, change):
    held = hold()
    data(api.patch(f"/shared-tools/{tool['toolId']}", json=change))
    assert hold().get("confirmation") != held["confirmation"]
    assert (decide(held)["outcome"], endpoint.requests) == ("failed", [])


def test_a_hold_belongs_to_its_agent(hold, api):
    route = f"/agents/{api.add_agent()}/confirmations/{hold()['confirmation']['id']}"
    assert api.post(route, json={"decision": "approve"}).status_code == 404
