"""Oktivo with its defaults, set up as a user would: key check, validation, guard, committed log."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx

from benchmarks.instance import OKTIVO, make_environment, make_key, read_logs
from benchmarks.load import Product, Request
from benchmarks.mcp_calls import mcp_request
from benchmarks.ports import free_port
from benchmarks.processes import PRODUCT_CORE, pinned, run_server
from benchmarks.work import (
    ARGUMENTS,
    CALL,
    CONVERSATION,
    DESCRIPTION,
    LARGE_READS,
    SAVING_READ,
    SCHEMA,
    TOKEN,
    TOOLS,
    WRITE,
    Work,
)

_CREDENTIAL = {"auth": {"type": "bearer", "token": TOKEN}}
_PICKING = {"responseFields": {"marker": "marker", "first": "slots[:5].{id: id, start: start}"}}
# What a tool in real use has, and the peers have no match for.
_SAVING = {
    **_CREDENTIAL,
    "headers": [{"key": "X-Site", "value": "{{site}}"}],
    "saveFields": {"slot": "slots[0].id"},
}


@contextmanager
def run_oktivo(folder: Path, endpoint: str, database_url: str = "") -> Iterator[Product]:
    env = make_environment(folder / "oktivo", database_url, endpoint)
    authorization = f"Bearer {make_key(env)}"
    port = free_port()
    command = pinned(PRODUCT_CORE, *OKTIVO, "serve", "--port", port)
    with run_server(command, port, folder / "oktivo.log", env) as pid:
        agent = _add_agent(f"http://127.0.0.1:{port}/api/v1", authorization, endpoint)
        yield Product(pid, partial(_request, agent, authorization), partial(_count_logs, env))


def _add_agent(url: str, authorization: str, endpoint: str) -> str:
    """The agent's URL."""
    headers = {"Authorization": authorization}
    with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as api:
        agent = api.post("/agents", json={"name": "Benchmark"}).raise_for_status().json()["data"]
        for name, path in TOOLS.items():
            tool = {
                "agentId": agent["agentId"],
                "toolName": name,
                "toolDescription": DESCRIPTION,
                "parameterSchema": SCHEMA,
                "baseUrl": endpoint,
                "path": path,
                "effect": "write" if name == WRITE else "read",
                **(_SAVING if name == SAVING_READ else {}),
                **(_CREDENTIAL if name in LARGE_READS else {}),
                **(_PICKING if name.startswith("pick_") else {}),
            }
            api.post("/dynamic-tools", json=tool).raise_for_status()
    return f"{url}/agents/{agent['agentId']}"


def _request(agent: str, authorization: str, work: Work) -> Request:
    if work.route == "mcp":
        return mcp_request(f"{agent}/mcp", work, Authorization=authorization)
    headers = {"Authorization": authorization, "Content-Type": "application/json"}
    if work.route == "list":
        return Request(f"{agent}/tools", headers)
    call = {"toolName": work.tool, "arguments": ARGUMENTS}
    if work.tool in (WRITE, SAVING_READ):
        call |= {"callId": CALL, "conversationId": CONVERSATION}
    if work.tool == SAVING_READ:
        call["variables"] = {"site": "north"}
    return Request(f"{agent}/invoke", headers, json.dumps(call))


def _count_logs(env: dict[str, str]) -> int:
    [(count,)] = read_logs(env, "count(*)")
    return int(count)
