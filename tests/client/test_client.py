import datetime
import json
import re
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

from oktivo.client import Oktivo, OktivoError
from tests.support.endpoint import Answer
from tests.support.model import Say, call
from tests.support.servers import ROOT, wait_for

Warehouse = runpy.run_path(str(ROOT / "examples/warehouse.py"))["Warehouse"]


def run_example(name, agent, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, agent])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def outputs(sent):
    return [json.loads(m["content"]) for m in sent["messages"] if m["role"] == "tool"]


def fetch(shelf):
    steps = [("move", shelf), ("pick", None), ("move", "dock"), ("drop", None)]
    return [call("operate_robot", {"action": action, "to": to}) for action, to in steps]


def test_the_client_imports_nothing_else_of_ours_nor_django():
    code = "import sys, oktivo.client.voice; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "oktivo.client.runner" in loaded
    assert not [name for name in loaded if re.match(r"django|\w+_app|oktivo\.(?!client)", name)]


def test_agents_and_tools_are_managed_and_called(client, endpoint):
    agent = client.create_agent("Desk", time_zone="Europe/London")["agentId"]
    assert client.update_agent(agent, name="Front")["timeZone"] == "Europe/London"
    fields = {"tool_description": "Books", "base_url": endpoint.url, "method": "PUT", "path": "/a"}
    shared = client.create_tool(tool_name="book", **fields)["toolId"]
    inline = client.create_tool(tool_name="cancel", agent_id=agent, **fields)["toolId"]
    client.link_tool(agent, shared)
    client.update_tool(inline, requires_confirmation=True)
    assert [tool["toolId"] for tool in client.list_shared_tools()] == [shared]

    assert client.invoke(agent, "book").result == {"ok": True}
    hold = client.invoke(agent, "cancel").confirmation
    assert client.decide(agent, hold["id"], approve=True).success

    client.unlink_tool(agent, shared)
    client.delete_tool(inline)
    assert client.list_tools(agent) == []
    client.delete_agent(agent)
    with pytest.raises(OktivoError, match="Agent not found") as refused:
        client.get_agent(agent)
    assert refused.value.status == 404


def test_an_answer_that_is_not_oktivos_is_a_clear_error(endpoint):
    with Oktivo(endpoint.url, "key") as client:
        endpoint.reply(body="<html>", status=502)
        with pytest.raises(OktivoError, match="HTTP 502"):
            client.list_agents()
        endpoint.reply(drop=True)
        with pytest.raises(OktivoError, match="No answer"):
            client.list_agents()


def test_a_stream_keeps_its_text_whole(client, agent, model):
    model.will("One\u2028two\nthree")
    *pieces, done = client.stream(agent, "Count")
    assert "".join(piece["text"] for piece in pieces) == done["text"] == "One\u2028two\nthree"
    with pytest.raises(OktivoError, match="message is required"):
        list(client.stream(agent, ""))


def test_functions_get_typed_arguments_and_may_fail(client, api, agent, model, endpoint):
    def next_day(day: datetime.date, /, copy=1, note: Any = None):
        return day + datetime.timedelta(days=1 / copy)

    api.add_tool(endpoint.url, agent, requiresConfirmation=True)
    day = {"day": "2030-01-31"}
    model.will(call("next_day", day), call("next_day", {**day, "copy": 0}), call("book"))
    reply = client.run(agent, "Go", [next_day], approve=lambda hold: hold["name"] == "book")
    first, second, booked = (m["content"] for m in model.last["messages"] if m["role"] == "tool")
    assert (reply.text, first, json.loads(booked)) == ("Done.", "2030-02-01", {"ok": True})
    assert "ZeroDivisionError" in second

    model.otherwise = call("next_day", day)
    with pytest.raises(OktivoError, match="after 2 steps"):
        client.run(agent, "Go", [next_day], max_steps=2)


def test_the_arithmetic_example_chains_its_tools(client, agent, model, monkeypatch, capsys):
    model.will(
        Say(calls=[("multiply", {"a": 15, "b": 15}), ("multiply", {"a": 20, "b": 20})]),
        lambda sent: call("add", dict(zip("ab", outputs(sent), strict=True))),
        lambda sent: call("square_root", {"x": outputs(sent)[-1]}),
        lambda sent: f"It is {outputs(sent)[-1]:g}",
    )
    run_example("arithmetic.py", agent, monkeypatch)
    assert capsys.readouterr().out == "It is 25\n"
    assert len(model.last["tools"]) == 10


def test_the_warehouse_example_resumes_after_a_stop(client, agent, model, monkeypatch, capsys):
    def stop(_):
        client.command_runner(agent, "warehouse", "stop")
        return fetch("B2")[0]

    model.will(*fetch("A1"), stop)
    assert Warehouse(client).run() == "stopped"
    [runner] = client.list_runners(agent)
    assert runner["state"] == {"at": "dock", "carrying": False, "waiting": ["B2"]}

    model.will(Answer(status=503), *fetch("B2"))
    run_example("warehouse.py", agent, monkeypatch)
    assert capsys.readouterr().out.endswith("Parcels wait at: none.\nfinished\n")
    assert "A1" in model.last["messages"][0]["content"]
    assert client.list_runners(agent)[0]["status"] == "finished"


def test_a_runner_asks_only_on_a_change_and_never_while_paused(client, agent, model):
    def steer(command, status):
        client.command_runner(agent, "warehouse", command)
        wait_for(lambda: client.list_runners(agent)[0]["status"] == status)

    robot = Warehouse(client, agent)
    robot.poll_interval = 0.01
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(robot.run)
        wait_for(lambda: model.requests)
        try:
            steer("pause", "paused")
            robot.memory["floor"]["at"] = "B2"
            wait_for(lambda: client.list_runners(agent)[0]["state"]["at"] == "B2")
            assert len(model.requests) == 1
            steer("resume_game", "running")
            wait_for(lambda: "At B2" in model.last["messages"][-1]["content"])
        finally:
            steer("stop", "stopped")
    assert (running.result(), len(model.requests)) == ("stopped", 2)


def test_a_runner_that_is_interrupted_while_paused_starts_paused(client, agent, model):
    class Interrupted(Warehouse):
        def on_command(self, command):
            raise KeyboardInterrupt

    class Watched(Warehouse):
        def build_instructions(self):
            self.status_at_start = self.status
            client.command_runner(agent, "warehouse", "stop")
            return ""

    client.report_runner(agent, "warehouse", state={})
    client.command_runner(agent, "warehouse", "pause")
    with pytest.raises(KeyboardInterrupt):
        Interrupted(client, agent).run()
    restarted = Watched(client, agent)
    assert (restarted.run(), restarted.status_at_start) == ("stopped", "paused")


def test_a_runner_closes_only_a_client_that_it_made(client, agent):
    class Finished(Warehouse):
        def is_game_over(self, state):
            return True

    runner = Finished(None, agent)
    made = runner.client
    assert [runner.run(), runner.run(), Finished(client, agent).run()] == ["finished"] * 3
    with pytest.raises(RuntimeError, match="closed"):
        made.list_agents()
    assert client.list_agents()


def test_the_manuals_snippets_run(client, model, capsys):
    page = (ROOT / "docs/python-client.md").read_text()
    model.will("At six.", "At five.", call("convert", {"amount": 20}))
    model.will(lambda sent: f"{outputs(sent)[0]:g} euros", call("heat", {"by": 3}))
    names = {"model_url": model.url}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    names["client"].close()
    printed = "succeeded {'closes': '18:00'}\nAt six.\nAt five.23.4 euros\nfinished\n"
    assert capsys.readouterr().out == printed
    assert names["definitions"][0]["function"]["name"] == "opening_hours"
