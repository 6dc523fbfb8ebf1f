from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.utils import timezone

from agents_app.conversations import conversation_key, purge_conversations
from agents_app.models import Conversation
from tests.support.endpoint import Answer
from tests.support.servers import wait_for
from tests.support.tenants import data, schema

PATIENTS = {
    "mother": Answer({"id": "P1"}),
    "slow": Answer({"id": "P2"}, delay=0.5),
    "son": Answer(status=404),
    "nobody": Answer({}),
}


@pytest.fixture
def clinic(api, agent, endpoint):
    endpoint.handler = lambda request: PATIENTS.get(request.target[1:], Answer())
    api.add_tool(
        endpoint.url,
        agent,
        toolName="find",
        method="GET",
        path="/{{name}}",
        parameterSchema=schema("name", name="string"),
        saveFields={"patient_id": "id"},
    )
    api.add_tool(endpoint.url, agent, path="/book/{{saved.patient_id}}")
    return lambda name: api.invoke(agent, {"name": name}, "find", conversationId="c")


@pytest.mark.parametrize("second", ["son", "nobody", None])
def test_a_failed_look_up_clears_the_saved_value(clinic, api, second_api, agent, endpoint, second):
    clinic("mother")
    assert second_api.invoke(agent, conversationId="c")["success"]
    assert endpoint.requests[-1].target == "/book/P1"
    assert api.invoke(agent, conversationId="another")["error"] == "missing_value"

    clinic(second)
    assert api.invoke(agent, conversationId="c")["error"] == "missing_value"


def test_a_slow_look_up_does_not_overwrite_the_one_after_it(clinic, api, agent, endpoint):
    with ThreadPoolExecutor() as pool:
        pool.submit(clinic, "slow")
        wait_for(lambda: endpoint.requests)
        clinic("mother")
    api.invoke(agent, conversationId="c")
    assert endpoint.requests[-1].target == "/book/P1"


def test_a_conversation_lends_its_user_only_to_calls_for_that_user(api, agent, endpoint):
    headers = [{"key": "Authorization", "value": "Bearer {{user.auth_token}}"}]
    api.add_tool(endpoint.url, agent, method="GET", path="/{{site}}", headers=headers)
    context = {
        "user": {"id": "ada", "auth_token": "adas-own-token"},
        "variables": {"site": "north"},
    }
    data(api.put(f"/agents/{agent}/conversations/c", json=context))

    api.invoke(agent, conversationId="c")
    api.invoke(agent, conversationId="c", variables={"site": "south"})
    assert [request.target for request in endpoint.requests] == ["/north", "/south"]
    assert endpoint.requests[0].headers["Authorization"] == "Bearer adas-own-token"
    stranger = api.invoke(agent, conversationId="c", user={"id": "eve"})
    assert stranger["error"] == "integration_unavailable"


def test_a_conversations_state_is_encrypted_and_goes_after_a_day(api, agent):
    data(api.put(f"/agents/{agent}/conversations/c", json={"user": {"name": "Lovelace"}}))
    row = Conversation.unscoped.filter(id=conversation_key(agent, "c"))
    purge_conversations()
    assert row.get().sealed_state
    assert "Lovelace" not in row.get().sealed_state
    row.update(updated_at=timezone.now() - timedelta(hours=25))
    purge_conversations()
    assert row.get().sealed_state == ""


def test_what_was_saved_for_one_user_does_not_serve_another(clinic, api, agent):
    api.invoke(agent, {"name": "mother"}, "find", conversationId="c", user={"id": "1"})
    assert api.invoke(agent, conversationId="c", user={"id": "2"})["error"] == "missing_value"
    assert api.invoke(agent, conversationId="c", user={"id": "1"})["success"]


def test_a_value_saved_over_a_day_ago_is_not_used_before_it_is_purged(clinic, api, agent):
    clinic("mother")
    row = Conversation.unscoped.filter(id=conversation_key(agent, "c"))
    row.update(updated_at=timezone.now() - timedelta(hours=23, minutes=59))
    assert api.invoke(agent, conversationId="c", callId="1")["success"]
    row.update(updated_at=timezone.now() - timedelta(hours=24, seconds=1))
    assert api.invoke(agent, conversationId="c", callId="2")["error"] == "missing_value"


def test_conversations_that_run_at_once_each_keep_their_own_values(clinic, api, agent, endpoint):
    endpoint.handler = lambda request: Answer({"id": request.target[1:]})

    def find_and_book(name):
        api.invoke(agent, {"name": name}, "find", conversationId=name)
        return api.invoke(agent, conversationId=name)["result"]["id"]

    names = [f"P{number}" for number in range(40)]
    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(find_and_book, names)) == [f"book/{name}" for name in names]


def test_a_deleted_agents_conversation_can_be_erased_by_its_owner(tenant, api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    for conversation in ("erased", "kept"):
        api.invoke(agent, conversationId=conversation)
    data(api.delete(f"/agents/{agent}"))

    path = f"/agents/{agent}/conversations/erased"
    assert tenant.key(customer_id=tenant.add_customer().id).delete(path).status_code == 404
    assert api.put(path, json={}).status_code == 404
    data(api.delete(path))
    assert [log["conversationId"] for log in data(api.get("/dynamic-tool-logs"))] == ["kept"]
