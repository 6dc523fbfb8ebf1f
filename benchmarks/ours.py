"""Oktivo with its defaults, set up as a user would: key check, validation, guard, committed log."""

import json
import os
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import httpx
import psycopg

from benchmarks.load import Product, Request
from benchmarks.mcp_calls import mcp_request
from benchmarks.processes import PRODUCT_CORE, free_port, pinned, run_server
from benchmarks.work import ARGUMENTS, CALL, CONVERSATION, DESCRIPTION, SCHEMA, TOOLS, WRITE, Work

_OKTIVO = [sys.executable, str(Path(__file__).parent.parent / "manage.py")]


@contextmanager
def run_oktivo(folder: Path, endpoint: str, database_url: str = "") -> Iterator[Product]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("OKTIVO_")}
    env |= {
        "OKTIVO_DATA_DIR": str(folder / "oktivo"),
        "OKTIVO_DATABASE_URL": database_url,
        "OKTIVO_ALLOWED_TARGETS": endpoint.removeprefix("http://"),
    }
    setup = [*_OKTIVO, "setup", "--org", "Benchmark", "--email", "admin@example.com", "--json"]
    authorization = f"Bearer {json.loads(subprocess.check_output(setup, env=env))['apiKey']}"
    port = free_port()
    command = pinned(PRODUCT_CORE, *_OKTIVO, "serve", "--port", port)
    with run_server(command, port, folder / "oktivo.log", env) as pid:
        agent = _add_agent(f"http://127.0.0.1:{port}/api/v1", authorization, endpoint)
        count_logs = partial(_count_logs, database_url, folder / "oktivo/oktivo.sqlite3")
        yield Product(pid, partial(_request, agent, authorization), count_logs)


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
            }
            api.post("/dynamic-tools", json=tool).raise_for_status()
    return f"{url}/agents/{agent['agentId']}"


def _request(agent: str, authorization: str, work: Work) -> Request:
    if work.door == "mcp":
        return mcp_request(f"{agent}/mcp", work, Authorization=authorization)
    headers = {"Authorization": authorization, "Content-Type": "application/json"}
    if work.door == "list":
        return Request(f"{agent}/tools", headers)
    call = {"toolName": work.tool, "arguments": ARGUMENTS}
    if work.tool == WRITE:
        call |= {"callId": CALL, "conversationId": CONVERSATION}
    return Request(f"{agent}/invoke", headers, json.dumps(call))


def _count_logs(database_url: str, sqlite_file: Path) -> int:
    database = psycopg.connect(database_url) if database_url else sqlite3.connect(sqlite_file)
    with closing(database):
        [(count,)] = database.execute("SELECT count(*) FROM logs_app_calllog").fetchall()
    return int(count)
