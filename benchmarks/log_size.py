"""The disk that a call's log row takes, with its indexes, for replies of about 2 kB.

    python -m benchmarks.log_size [--base COMMIT] [--postgres] [--calls N]

Every reply has other values. Half of the calls list appointments, and half fetch an order.
"""

import asyncio
import json
import random
import tempfile
import uuid
from argparse import ArgumentParser
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import aiohttp
from aiohttp import web

from benchmarks.instance import ROOT, check_out, make_environment, query_database, run_oktivo
from benchmarks.loopback import answer_on_loopback
from benchmarks.processes import cpu_seconds, run_postgres
from benchmarks.report import table
from oktivo.core.jsonvalue import JsonObject

_REPLY_BYTES, _AT_ONCE, _CALLS_PER_CONVERSATION = 2000, 16, 4
_FIRST_NAMES = ("Maria", "James", "Aisha", "Wei", "Olga", "Tom", "Priya", "Diego", "Hannah", "Kofi")
_LAST_NAMES = ("Garcia", "Smith", "Khan", "Chen", "Novak", "Baker", "Patel", "Rossi", "Okafor")
_SERVICES = ("Cleaning", "Check-up", "Root canal", "Whitening", "Crown fitting", "X-ray")
_PRODUCTS = ("Linen shirt", "Trail shoes", "Wool socks", "Rain jacket", "Canvas tote", "Belt")
_NOTES = (None, None, "Prefers mornings", "Call before arriving", "Leave it with the neighbour")
_SIZES = {
    "sqlite": "SELECT sum(pgsize) FROM dbstat JOIN sqlite_master USING (name)"
    " WHERE tbl_name = 'logs_app_calllog' GROUP BY type ORDER BY type DESC",
    "postgres": "SELECT pg_table_size('logs_app_calllog') AS size"
    " UNION ALL SELECT pg_indexes_size('logs_app_calllog')",
}


def _make_name() -> str:
    return f"{random.choice(_FIRST_NAMES)} {random.choice(_LAST_NAMES)}"


def _make_id() -> str:
    return str(uuid.UUID(int=random.getrandbits(128), version=4))


def _make_appointment() -> JsonObject:
    start = datetime(2030, 1, 7, tzinfo=UTC) + timedelta(minutes=15 * random.randrange(5000))
    return {
        "id": _make_id(),
        "service": random.choice(_SERVICES),
        "start": start.isoformat(),
        "end": (start + timedelta(minutes=45)).isoformat(),
        "status": random.choice(("confirmed", "pending", "cancelled")),
        "practitioner": {"id": random.randrange(100), "name": f"Dr {_make_name()}"},
        "room": f"{random.randrange(1, 5)}B",
        "notes": random.choice(_NOTES),
    }


def _make_order_line() -> JsonObject:
    return {
        "id": random.randrange(10**12),
        "sku": f"SKU-{random.randrange(10**5)}",
        "title": random.choice(_PRODUCTS),
        "quantity": random.randrange(1, 4),
        "price": {"amount": f"{random.uniform(5, 200):.2f}", "currency": "USD"},
        "requires_shipping": True,
        "fulfillment_status": random.choice(("fulfilled", "in_transit", None)),
        "note": random.choice(_NOTES),
    }


async def _answer(_: web.BaseRequest) -> web.Response:
    name, make_item = _make_name(), random.choice((_make_appointment, _make_order_line))
    email = f"{name.lower().replace(' ', '.')}{random.randrange(100)}@example.com"
    customer = {"id": _make_id(), "name": name, "email": email}
    reply: JsonObject = {"customer": customer, "items": []}
    while len(text := json.dumps(reply, separators=(",", ":"))) < _REPLY_BYTES - 100:
        reply["items"].append(make_item())
    return web.json_response(text=text)


async def _call(url: str, headers: dict[str, str], count: int) -> None:
    conversations = [_make_id() for _ in range(count // _CALLS_PER_CONVERSATION + 1)]
    numbers = iter(range(count))

    async def keep_calling(session: aiohttp.ClientSession) -> None:
        for number in numbers:
            call = {
                "toolName": "look_up",
                "arguments": {"name": _make_name()},
                "conversationId": conversations[number // _CALLS_PER_CONVERSATION],
            }
            async with session.post(url, json=call) as response:
                if not (result := await response.json()).get("success"):
                    raise SystemExit(f"A call failed, so its row would say nothing: {result}")

    async with aiohttp.ClientSession(headers=headers) as session:
        await asyncio.gather(*(keep_calling(session) for _ in range(_AT_ONCE)))


async def _measure(code: Path, folder: Path, is_postgres: bool, calls: int) -> list[float]:
    """For one call: the bytes of its row, of its indexes and of both, and the server's CPU µs."""
    random.seed(1)
    async with AsyncExitStack() as stack:
        endpoint = await stack.enter_async_context(answer_on_loopback(_answer))
        url = stack.enter_context(run_postgres()) if is_postgres else ""
        env = make_environment(folder / "data", url, endpoint)
        pid, api = stack.enter_context(run_oktivo(code, folder, env))
        agent = api.post("/agents", json={"name": "Front desk"}).json()["data"]["agentId"]
        name = {"type": "string", "description": "The caller's name"}
        tool = {
            "agentId": agent,
            "toolName": "look_up",
            "toolDescription": "Looks the caller up",
            "parameterSchema": {"type": "object", "properties": {"name": name}},
            "baseUrl": endpoint,
            "method": "GET",
            "path": "/v1/customers/search",
            "auth": {"type": "bearer", "token": _make_id()},
        }
        api.post("/dynamic-tools", json=tool).raise_for_status()
        before, headers = cpu_seconds(pid), {"Authorization": api.headers["Authorization"]}
        await _call(f"{api.base_url}agents/{agent}/invoke", headers, calls)
        spent = (cpu_seconds(pid) - before) * 1e6
        [rows], [indexes] = query_database(env, _SIZES["postgres" if is_postgres else "sqlite"])
    return [total / calls for total in (rows, indexes, rows + indexes, spent)]


def main() -> None:
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--base", metavar="COMMIT", help="also measure that commit")
    parser.add_argument("--calls", type=int, default=4000)
    parser.add_argument("--postgres", action="store_true", help="on a throwaway cluster")
    options, rows = parser.parse_args(), []
    for commit in ["", *filter(None, [options.base])]:
        with tempfile.TemporaryDirectory(prefix="oktivo-size-") as name:
            code = check_out(commit, Path(name, "code")) if commit else ROOT
            figures = asyncio.run(_measure(code, Path(name), options.postgres, options.calls))
        rows.append([commit or "Now", *(f"{figure:,.0f}" for figure in figures)])
    print(table(["A call", "Row bytes", "Index bytes", "Both", "CPU µs"], rows))


if __name__ == "__main__":
    main()
