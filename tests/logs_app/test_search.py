"""Searches find every call in the end, and none walks more rows than it must."""

import json
import re

import pytest
from django.db import connection

from logs_app.entries import erase_logs, mask_logs
from logs_app.filters import LogFilter
from logs_app.search import search_logs
from logs_app.selectors import find_logs
from oktivo.accounts.authentication import actor_for
from oktivo.core.redaction import Redactor
from tests.support.browser import Site, django_client
from tests.support.log_rows import add_logs
from tests.support.tenants import Tenant, data


def rows(response):
    assert response.status_code == 200
    return re.findall(r'<details id="(log_\w+)"', response.text)


@pytest.fixture
def short_of_time(monkeypatch):
    monkeypatch.setattr("logs_app.search.ROWS_PER_STEP", 3)
    monkeypatch.setattr("logs_app.search._SECONDS_FOR_TEXT", -1)


def test_a_search_that_runs_out_of_time_says_so_and_carries_on(tenant, agent, short_of_time):
    names = ["needle", *["hay"] * 7, "needle", "needle", "needle", "hay", "hay", "hay"]
    ids = [add_logs(tenant, agent, tool_name=name)[0] for name in names]
    client, seen, after = django_client(tenant.admin), [], ""
    assert re.search("Nothing so far.*Searched back to", client.get("/logs?q=needle").text, re.S)
    while after is not None:
        asked = {"q": "needle", "limit": 2, "after": after}
        headers = {"Authorization": f"Bearer {tenant.api.token}"}
        streamed = client.get("/api/v1/dynamic-tool-logs", asked, headers=headers)
        with pytest.warns(match="asynchronous iterators"):
            reply = json.loads(b"".join(streamed))
        seen, after = seen + [log["logId"] for log in reply["data"]], reply["next"]
    assert seen == [ids[10], ids[9], ids[8], ids[0]]


def test_a_search_ignores_case_in_any_alphabet(api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    endpoint.reply({"patient": "Élise (Müller)", "doctor": "Ирина"})
    log_id = api.invoke(agent)["logId"]
    for q, wanted in {"élise (MÜLLER": [log_id], "ирина": [log_id], "él.se": []}.items():
        assert [
            log["logId"] for log in data(api.get("/dynamic-tool-logs", params={"q": q}))
        ] == wanted


def test_another_tenants_calls_never_become_a_cursor(server, tenant, agent, short_of_time):
    add_logs(tenant, agent, 5, tool_id=f"stl_{agent}", conversation_id="c1")
    outsider = Tenant(server).actor
    for named in ({"agentId": agent}, {"toolId": f"stl_{agent}"}, {"conversationId": "c1"}):
        found = search_logs(outsider, LogFilter.parse({"q": "x", **named}), limit=1)
        assert (found.logs, found.next) == ([], None)


@pytest.mark.parametrize(
    ("role", "asked", "index"),
    [
        ("admin", {"type": "client"}, "logs_by_organization"),
        ("admin", {"type": "webhook"}, "logs_of_webhooks"),
        ("admin", {"type": "mcp"}, "logs_of_mcp"),
        ("admin", {"outcome": "held"}, "logs_by_outcome"),
        ("admin", {"conversationId": "c1"}, "logs_by_conversation"),
        ("viewer", {"outcome": "failed"}, "logs_by_customer"),
    ],
)
def test_a_filter_walks_its_own_index(tenant, role, asked, index):
    actor = actor_for(tenant.add_user(role))
    sent = []
    with connection.execute_wrapper(lambda run, *query: sent.append(query) or run(*query)):
        search_logs(actor, LogFilter.parse(asked), limit=1)
    for sql, parameters, *_ in sent:
        [(*_, plan)] = connection.cursor().execute(f"EXPLAIN QUERY PLAN {sql}", parameters)
        assert index in plan


# PostgreSQL plans by its statistics, which favour no index on a table this small.
test_a_filter_walks_its_own_index.__test__ = connection.vendor == "sqlite"


def test_calls_are_fetched_by_id_only_for_those_who_may_see_them(server, tenant, agent):
    ids = add_logs(tenant, agent, 4)
    assert find_logs(tenant.actor, ids).keys() == set(ids)
    assert find_logs(Tenant(server).actor, ids) == {}


@pytest.mark.parametrize(
    ("work", "index"),
    [
        (lambda actor: find_logs(actor, ["a", "b", "c", "d"]), "(id=?)"),
        (lambda actor: erase_logs("agt_1", "c1"), "logs_by_conversation"),
        (lambda actor: mask_logs(actor.organization_id, "stl_1", Redactor([])), "logs_by_tool"),
    ],
)
def test_work_on_a_few_calls_doesnt_walk_all_of_their_owners(tenant, work, index):
    actor, sent = tenant.actor, []
    with connection.execute_wrapper(lambda run, *query: sent.append(query) or run(*query)):
        work(actor)
    [(sql, parameters, *_)] = [query for query in sent if "calllog" in query[0]]
    [(*_, plan)] = connection.cursor().execute(f"EXPLAIN QUERY PLAN {sql}", parameters)
    assert index in plan


test_work_on_a_few_calls_doesnt_walk_all_of_their_owners.__test__ = connection.vendor == "sqlite"


def test_each_tab_has_its_type_and_a_link_finds_a_call_in_any(site, tenant, agent):
    kinds = ("request", "local", "webhook", "function", "mcp")
    request, local, webhook, function, mcp = (add_logs(tenant, agent, kind=k)[0] for k in kinds)
    assert rows(site.get("/logs")) == [local, request]
    assert rows(site.get("/logs?type=webhook")) == [function, webhook]
    assert rows(site.get("/logs?type=mcp")) == [mcp]
    assert len(rows(site.get(f"/logs?agentId={agent}"))) == 5
    opened = site.get(f"/logs?type=client&q=+{mcp}+")
    assert rows(opened) == [mcp]
    assert "Log ID" in opened.text


def test_calls_are_filtered_by_method_status_source_and_error(site, api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    tool = api.add_tool(endpoint.url, agent, toolName="find", method="GET")["toolId"]
    write = api.invoke(agent)["logId"]
    endpoint.reply(status=404)
    test = api.post(f"/shared-tools/{tool}/test", json={}).json()["logId"]
    for query in ("method=GET", "status=4xx", "status=404", "source=test", "outcome=failed"):
        assert rows(site.get(f"/logs?{query}")) == [test]
        assert [log["logId"] for log in data(api.get(f"/dynamic-tool-logs?{query}"))] == [test]
    for period in ("1h", "24h", "7d"):
        assert rows(site.get(f"/logs?period={period}&status=2xx&to=2001-01-01")) == [write]
    [link] = re.findall(r'class="chip" href="([^"]+)"', site.get("/logs").text)
    assert rows(site.get("/logs" + link.replace("&amp;", "&"))) == [test]


@pytest.mark.parametrize("query", ["from=soon", "status=9", "outcome=fine", f"q={'x' * 201}"])
def test_a_bad_filter_is_explained(site, query):
    assert 'role="alert"' in site.get(f"/logs?{query}").text
    assert site.get(f"/logs/export?{query}").status_code == 400


def test_another_customer_sees_none_of_a_call(server, tenant, api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, requiresConfirmation=True)["toolId"]
    log_id = api.invoke(agent, conversationId="c1")["logId"]
    owner = Site(server, tenant.add_user("editor"))
    other = Site(server, tenant.add_user("editor", tenant.add_customer()))
    lists = ("/", "/logs", f"/logs?toolId={tool}", "/logs/export", "/logs/attention")
    for path in (*lists, f"/tools/{tool}", f"/logs/{log_id}", f"/logs/figures?agentId={agent}"):
        assert "Front desk" in owner.get(path).text
        assert "Front desk" not in other.get(path).text
    assert rows(other.get(f"/logs?log={log_id}")) == rows(other.get(f"/logs?q={log_id}")) == []
    approve = {"url": f"/logs/{log_id}/settle", "data": {"decision": "approve"}}
    assert other.post(**approve).status_code == 404
    assert Site(server, tenant.add_user("viewer")).post(**approve).status_code == 403
    assert not endpoint.requests
