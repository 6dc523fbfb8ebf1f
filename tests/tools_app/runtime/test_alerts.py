from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from logs_app.incidents import close_idle_incidents, close_incidents
from logs_app.models import CallLog, Incident
from oktivo.jobs.models import Job
from tests.support.endpoint import Endpoint
from tests.support.servers import mail, wait_for
from tests.support.tenants import data, schema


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
    assert "The endpoint answered with an error (HTTP 500)." in failing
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


def test_no_call_waits_for_an_action_that_is_closing_its_incident(
    chat, tenant, api, agent, endpoint
):
    endpoint.reply(status=500)
    api.invoke(agent)
    endpoint.reply()
    with transaction.atomic():
        close_incidents([Incident.unscoped.get(organization=tenant.organization).tool_id])
        assert api.log(api.invoke(agent))["outcome"] == "succeeded"
    assert queued(tenant) == ["failing"]


# On SQLite such an action is rehearsed, and holds the one write lock only for a moment.
test_no_call_waits_for_an_action_that_is_closing_its_incident.__test__ = (
    connection.vendor == "postgresql"
)


def test_an_alert_is_tried_until_it_arrives_and_is_shown_meanwhile(
    chat, site, api, agent, endpoint
):
    chat.reply(status=503)
    endpoint.reply(status=500)
    api.invoke(agent)

    [alert] = wait_for(lambda: data(api.get("/alerts"))["undelivered"])
    assert (alert["headline"], alert["to"]) == ("book is failing", "the webhook")
    assert alert["isRetrying"]
    assert "HTTP 503" in site.get("/settings/alerts").text
    assert "Undelivered" in site.get("/").text
    data(api.put("/alerts", json=data(api.get("/alerts"))))

    chat.reply()
    wait_for(lambda: not data(api.get("/alerts"))["undelivered"])
    assert "This alert is late" in chat.requests[-1].json()["text"]
    assert "Undelivered" not in site.get("/").text


def test_an_alert_is_given_up_after_an_hour(chat, tenant, site, api, agent, endpoint):
    chat.reply(drop=True)
    endpoint.reply(status=500)
    api.invoke(agent)
    post = Job.unscoped.filter(owner=tenant.organization.id, kind="alert.post")

    post.update(created_at=timezone.now() - timedelta(minutes=59))
    wait_for(lambda: post.filter(retry_at__gt=timezone.now() + timedelta(minutes=4)).exists())
    post.update(created_at=timezone.now() - timedelta(minutes=61), retry_at=None)
    wait_for(lambda: post.get().finished)

    [alert] = data(api.get("/alerts"))["undelivered"]
    assert (alert["reason"], alert["isRetrying"]) == ("The webhook didn't answer", False)
    assert "Given up" in site.get("/settings/alerts").text


@pytest.mark.parametrize(
    "how", ["deleted", "switched off", "parent deleted", "agent deleted", "idle"]
)
def test_an_incident_that_no_success_can_close_is_closed(how, tenant, api, agent, endpoint):
    other = api.add_agent()
    parent = api.add_tool(endpoint.url, agentId=agent, toolName="parent")["toolId"]
    tool = api.add_tool(endpoint.url, agentId=agent, method="GET", parentToolId=parent)["toolId"]
    kept = api.add_tool(endpoint.url, other, method="GET")["toolId"]
    endpoint.reply(status=500)
    for caller in (agent, other):
        api.invoke(caller)
    incidents = Incident.unscoped.filter(organization=tenant.organization, closed_at=None)
    assert incidents.count() == 2

    if how == "idle":
        CallLog.unscoped.filter(tool_id=tool).delete()
        close_idle_incidents()
    elif how == "switched off":
        data(api.patch(f"/dynamic-tools/{tool}", json={"isActive": False}))
    elif how == "agent deleted":
        data(api.delete(f"/agents/{agent}"))
    else:
        data(api.delete(f"/dynamic-tools/{tool if how == 'deleted' else parent}"))

    assert [incident.tool_id for incident in incidents] == [kept]
