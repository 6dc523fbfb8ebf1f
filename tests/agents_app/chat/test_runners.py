from datetime import timedelta

from django.utils import timezone

from agents_app.models import Runner
from agents_app.runners import purge_runners
from tests.support.tenants import Tenant, data


def test_a_runner_gets_its_memory_back_and_each_command_once(api, agent):
    path = f"/agents/{agent}/runners/cart"
    report = {"state": {"x": 1}, "commands": "pause_game, honk"}
    assert data(api.put(path, json=report))["memory"] is None
    data(api.put(path, json={**report, "memory": ["seen"]}))
    assert api.post(f"{path}/command", json={"command": "fly"}).status_code == 400
    data(api.post(f"{path}/command", json={"command": "pause"}))
    [listed] = data(api.get(f"/agents/{agent}/runners"))
    assert (listed["state"], listed["command"]) == ({"x": 1}, "pause_game")

    replies = [data(api.put(path, json=report)) for _ in range(2)]
    assert [(r["memory"], r["command"]) for r in replies] == [
        (["seen"], "pause_game"),
        (["seen"], None),
    ]
    data(api.delete(path))
    assert api.post(f"{path}/command", json={"command": "pause"}).status_code == 404


def test_a_silent_runner_is_offline_and_goes_with_its_agent(api, agent, server):
    path, stored = f"/agents/{agent}/runners", Runner.unscoped.filter(agent_id=agent)
    assert data(api.put(f"{path}/cart", json={"state": {}}))["status"] == "running"
    assert Tenant(server).api.get(path).status_code == 404
    stored.update(reported_at=timezone.now() - timedelta(minutes=5))
    purge_runners()
    assert data(api.get(path))[0]["status"] == "offline"
    api.delete(f"/agents/{agent}")
    purge_runners()
    assert not stored.exists()
