"""On SQLite, a save of many tools leaves the write lock free until it has been worked out."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import IntegrityError, connection

from logs_app.models import Incident
from oktivo.core.errors import Conflict
from oktivo.core.ids import new_id
from oktivo.db.threads import with_connection
from tests.support.mcp_server import TEXT, Scripted, add_server, offer, tool_path
from tests.support.tenants import data
from tools_app.actions import imports
from tools_app.configuration import export
from tools_app.mcp_servers import actions as servers
from tools_app.sync import actions as syncs


@pytest.fixture
def remote():
    with Scripted() as scripted:
        yield scripted


@pytest.fixture
def meanwhile(monkeypatch):
    """Has someone else act once, in the middle of a save."""

    def arrange(module, step, act):
        take_step, acts = getattr(module, step), [act]
        if connection.vendor != "sqlite":
            # There the organization's saves take turns, so the other one can only come first.
            acts.pop()()

        def interrupted(*args, **kwargs):
            result = take_step(*args, **kwargs)
            if acts:
                acts.pop()()
            return result

        monkeypatch.setattr(module, step, interrupted)

    return arrange


def tool(name):
    return {"toolName": name, "toolDescription": "Looks it up", "baseUrl": "https://example.com"}


def import_two(tenant, agent):
    return imports.import_tools(
        tenant.actor,
        title="Diary",
        tools={name: tool(name) for name in ("find", "cancel")},
        connection={"name": "Diary", "auth": {"type": "bearer", "token": "a-diary-token"}},
        agent_ids=[agent],
    )


def names(api):
    return sorted(each["toolName"] for each in data(api.get("/shared-tools")))


def test_an_import_is_saved_once_though_someone_saves_in_its_middle(tenant, api, agent, meanwhile):
    meanwhile(imports, "insert_links", lambda: data(api.post("/shared-tools", json=tool("x")), 201))
    made = import_two(tenant, agent)
    assert names(api) == ["cancel", "find", "x"]
    [saved] = data(api.get("/connections"))
    for each in made:
        assert data(api.get(f"/shared-tools/{each.id}"))["connectionId"] == saved["connectionId"]


def test_a_name_taken_in_the_middle_of_an_import_refuses_all_of_it(tenant, api, agent, meanwhile):
    meanwhile(imports, "insert_links", lambda: api.post("/shared-tools", json=tool("find")))
    with pytest.raises(Conflict):
        import_two(tenant, agent)
    assert (names(api), data(api.get("/connections"))) == (["find"], [])


def test_an_import_whose_last_statement_fails_saves_nothing(tenant, api, agent):
    def fail(execute, sql, *rest):
        if sql.startswith('UPDATE "accounts_organization"') and saw_tools:
            raise IntegrityError
        if sql.startswith('INSERT INTO "tools_app_tool"'):
            saw_tools.append(True)
        return execute(sql, *rest)

    saw_tools = []
    with connection.execute_wrapper(fail), pytest.raises(IntegrityError):
        import_two(tenant, agent)
    assert (names(api), data(api.get("/connections"))) == ([], [])


def test_a_sync_that_comes_in_the_middle_of_accepting_is_not_accepted_unseen(
    tenant, api, remote, meanwhile
):
    server = add_server(api, remote.url)

    def sync(wording):
        remote.tools = [offer("book", wording, slot=TEXT)]
        return data(api.post(f"/mcp-servers/{server['serverId']}/sync"))["syncId"]

    seen, later = sync("Second"), []
    meanwhile(syncs, "save_revisions", lambda: later.append(sync("Third")))
    with pytest.raises(Conflict):
        servers.accept_sync(tenant.actor, server_id=server["serverId"], sync_id=seen)
    servers.accept_sync(tenant.actor, server_id=server["serverId"], sync_id=later[0])
    assert data(api.get(tool_path(server)))["toolDescription"] == "Third"


def test_a_servers_tools_are_picked_beside_one_saved_in_the_middle(tenant, api, remote, meanwhile):
    server = add_server(api, remote.url, tools=[])
    meanwhile(servers, "save_new_tools", lambda: api.post("/shared-tools", json=tool("book")))
    servers.pick_tools(tenant.actor, server_id=server["serverId"], names=["book"])
    assert names(api) == ["book", "diary_book"]


def test_a_servers_deletion_closes_an_incident_opened_in_its_middle(tenant, api, remote, meanwhile):
    server = add_server(api, remote.url)
    tool_id = data(api.get(tool_path(server)))["toolId"]
    incident = Incident(id=new_id("inc"), organization=tenant.organization, tool_id=tool_id)

    def open_incident():
        with ThreadPoolExecutor(1) as thread:
            thread.submit(with_connection, incident.save).result()

    meanwhile(servers, "retire", open_incident)
    servers.delete_server(tenant.actor, server_id=server["serverId"])
    incident.refresh_from_db()
    assert incident.closed_at


def test_no_long_collection_stops_calls_during_an_export(tenant, agent, monkeypatch):
    describe, generations, usual = export.describe_agent, [], gc.get_threshold()

    def describe_many(*args):
        gc.callbacks.append(note := lambda _, info: generations.append(info["generation"]))
        held = [[] for _ in range(15 * usual[0])]
        gc.callbacks.remove(note)
        held.clear()
        return describe(*args)

    monkeypatch.setattr(export, "describe_agent", describe_many)
    gc.collect(1)
    export.export_config(tenant.actor)
    assert 0 in generations
    assert 1 not in generations
    assert gc.get_threshold() == usual
