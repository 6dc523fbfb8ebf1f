from concurrent.futures import ThreadPoolExecutor

import pytest

from oktivo.jobs.models import Job
from tests.endpoint import Endpoint
from tests.servers import mail, wait_for
from tests.tenants import data, schema


@pytest.fixture
def chat(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, method="GET", parameterSchema=schema(name="string"))
    with Endpoint() as chat:
        data(api.put("/alerts", json={"url": f"{chat.url}/hook/secret-part"}))
        yield chat


def queued(tenant):
    posts = Job.unscoped.filter(owner=tenant.organization.id, kind="alert.post").order_by("id")
    return [job.payload["event"] for job in posts]


def test_an_incident_alerts_once_and_so_does_its_recovery(
    chat, tenant, api, second_api, agent, endpoint
):
    endpoint.reply({"about": "Lovelace"}, status=500)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda via: via.invoke(agent, {"name": "Lovelace"}), [api, second_api] * 4))
    wait_for(lambda: chat.requests)
    endpoint.reply()
    for via in (second_api, api):
        via.invoke(agent)

    assert queued(tenant) == ["failing", "recovered"]
    wait_for(lambda: len(chat.requests) == 2)
    failing, recovered = (request.json()["text"] for request in chat.requests)
    assert failing.startswith("book is failing")
    assert recovered.startswith("book has recovered")

    wait_for(lambda: mail().count(f"To: {tenant.admin.email}") == 2)
    assert "Lovelace" not in mail() + str(chat.requests)
    assert "secret-part" not in api.get("/alerts").text


def test_refusals_bad_arguments_and_tests_are_no_incident(chat, tenant, api, agent, endpoint):
    endpoint.reply(status=409)
    assert (
        api.log(api.invoke(agent))["tags"] == api.log(api.invoke(agent, {"name": 1}))["tags"] == []
    )
    endpoint.reply(status=500)
    [tool] = data(api.get("/shared-tools"))
    assert not api.post(f"/shared-tools/{tool['toolId']}/test", json={}).json()["success"]
    assert queued(tenant) == []


def test_a_tool_that_fails_on_and_off_stops_alerting(chat, tenant, api, agent, endpoint):
    for status in [500, 200] * 6:
        endpoint.reply(status=status)
        api.invoke(agent)
    assert queued(tenant) == ["failing", "recovered", "failing", "recovered", "failing"]
    wait_for(lambda: len(chat.requests) == 5)
