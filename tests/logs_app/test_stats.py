"""Figures agree with the log, whether they are read from it or from its rollups."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from logs_app.models import CallLog, Rollup
from logs_app.rollups import roll_up
from logs_app.stats import read_stats, split_period
from oktivo.accounts.authentication import actor_for
from tests.support.browser import Site
from tests.support.log_rows import add_logs, roll_up_job_held_off


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


@pytest.fixture
def always_rolled(monkeypatch):
    monkeypatch.setattr("logs_app.stats.FEW_CALLS", 0)


@pytest.fixture(autouse=True)
def _rolling_alone(server):
    """The server's job could store an older count over a test's own."""
    with roll_up_job_held_off():
        yield


def test_an_agents_stats_are_right_the_moment_after_a_call(site, api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent)["toolId"]
    api.post(f"/shared-tools/{tool}/test", json={"agentId": agent})
    api.invoke(agent)
    endpoint.reply(status=404)
    api.invoke(agent)
    fragment = site.get(f"/logs/figures?agentId={agent}", headers={"HX-Request": "true"})
    assert "<html" not in fragment.text
    for shown in (fragment, site.get("/"), site.get(f"/tools/{tool}?period=30d")):
        assert "Calls <strong>2</strong>" in shown.text
        assert "<strong>50%</strong>" in shown.text
        assert "The endpoint answered with an error" in shown.text


@pytest.mark.parametrize(("days", "zone"), [(1, "UTC"), (7, "Asia/Singapore"), (30, "Etc/GMT+8")])
def test_rollups_give_what_the_log_gives(tenant, monkeypatch, days, zone):
    chance, other = random.Random(days), tenant.add_customer()
    first, second = f"agt_1{other.id}", f"agt_2{other.id}"
    owners = {first: tenant.customer.id, second: other.id}
    for _ in range(60):
        agent_id = chance.choice(list(owners))
        tool_id = chance.choice([f"stl_{other.id}", f"dtl_{agent_id}", ""])
        outcome, error = chance.choice([("succeeded", ""), ("failed", "timeout"), ("held", "x")])
        columns = {"customer_id": owners[agent_id], "tool_id": tool_id, "outcome": outcome}
        at = ago(minutes=chance.choice([0, chance.randrange(days * 1440)]))
        add_logs(tenant, agent_id, at=at, error=error, duration_ms=chance.randrange(900), **columns)
    starts = split_period(days, ZoneInfo(zone))
    member = actor_for(tenant.add_user("viewer", other))
    subjects = [{}, {"tool_id": f"stl_{other.id}"}, {"agent_id": second}]
    subjects.append({"agent_id": second, "tool_id": f"dtl_{second}"})

    def read_all():
        actors = (tenant.actor, member)
        read = [read_stats(actor, starts, **each) for actor in actors for each in subjects]
        tallies = [
            tally for f in read for tally in (f.total, *f.over_time.values(), *by_id(f.by_tool))
        ]
        return [(t.outcomes, t.errors) for t in tallies], [t.p95 or 0 for t in tallies]

    def by_id(tools):
        return [
            tally for _, tally in sorted(tools, key=lambda t: (t[0], t[1].calls, t[1].p95 or 0))
        ]

    counts, durations = read_all()
    assert sum(counts[0][0].values()) > 40
    roll_up()
    assert Rollup.unscoped.filter(owner_id=other.id).exists()
    monkeypatch.setattr("logs_app.stats.FEW_CALLS", 0)
    assert read_all() == (counts, pytest.approx(durations, rel=0.055, abs=1))


def test_rollups_follow_calls_that_are_settled_erased_or_late(tenant, agent, always_rolled):
    def outcomes():
        roll_up()
        return read_stats(tenant.actor, split_period(7, UTC)).total.outcomes

    [held] = add_logs(tenant, agent, at=ago(minutes=10), outcome="held")
    assert outcomes() == {"held": 1}
    CallLog.unscoped.filter(id=held).update(outcome="failed")
    add_logs(tenant, agent, 2, at=ago(days=3))
    assert outcomes() == {"failed": 1, "succeeded": 2}
    # One in place of another, so that the hour has as many of each outcome as before.
    at = CallLog.unscoped.get(id=held).created_at
    add_logs(tenant, agent, at=at, outcome="failed", error="timeout")
    CallLog.unscoped.filter(id=held).delete()
    outcomes()
    assert read_stats(tenant.actor, split_period(7, UTC)).top_errors[0].error == "timeout"
    CallLog.unscoped.filter(agent_id=agent).delete()
    assert outcomes() == {}
    assert not Rollup.unscoped.filter(owner_id=agent).exists()


def test_percentiles_of_a_few_calls_are_exact(tenant, agent):
    for duration in range(10, 1001, 10):
        add_logs(tenant, agent, duration_ms=duration)
    total = read_stats(tenant.actor, split_period(1, UTC)).total
    assert (total.p50, total.p95) == (500, 950)


def test_stats_end_with_retention(tenant, agent, settings, always_rolled):
    add_logs(tenant, agent, at=ago(days=5))
    add_logs(tenant, agent, at=ago(days=1))
    roll_up()
    settings.LOG_RETENTION = timedelta(days=2)
    assert read_stats(tenant.actor, split_period(7, UTC)).total.calls == 1


def test_an_empty_organization_is_shown_its_first_steps(server, tenant, site):
    assert 'href="/tools/new/client"' in site.get("/").text
    without_tools = Site(server, tenant.add_user("editor", tenant.add_customer(features=())))
    shown = without_tools.get("/").text
    assert "Tools are switched off" in shown
    assert "Add an agent" in shown
    assert "Create a tool" not in shown


def test_an_open_incident_shows_until_the_tool_recovers(site, api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, method="GET")["toolId"]
    for status, is_failing in ((503, True), (200, False)):
        endpoint.reply(status=status)
        api.invoke(agent)
        for path in ("/", f"/tools/{tool}"):
            assert ("Failing" in site.get(path).text) is is_failing
