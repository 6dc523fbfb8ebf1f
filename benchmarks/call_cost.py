"""What types and rules add to a call, in the server's CPU time, which other load disturbs least.

    python -m benchmarks.call_cost [--base COMMIT] [--calls N]

`--base` also runs the plain call on that commit, to show what a tool pays for what it doesn't use.
"""

import asyncio
import itertools
import tempfile
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import aiohttp

from benchmarks.instance import ROOT, check_out, make_environment, run_oktivo
from benchmarks.loopback import answer_on_loopback
from benchmarks.processes import cpu_seconds
from benchmarks.report import table
from benchmarks.work import DESCRIPTION
from oktivo.core.jsonvalue import JsonObject

_ROUNDS, _AT_ONCE = 7, 32
_TYPES = {"phone": "phone", "email": "email", "start": "datetime"}
_RULES = [
    {"rule": "{{patient_id}}", "otherwise": "Verify the caller first."},
    {"rule": "contains({{offered}}, {{start}})", "otherwise": "Offer only a free slot."},
]
_numbers = itertools.count()


@dataclass
class Case:
    label: str
    pid: int
    url: str
    headers: dict[str, str]
    tool: str
    microseconds: list[float] = field(default_factory=list)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--base", metavar="COMMIT")
    parser.add_argument("--calls", type=int, default=3000, help="in each round")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="oktivo-cost-") as name, ExitStack() as stack:
        folder = Path(name)
        loop = stack.enter_context(asyncio.Runner())
        answering = AsyncExitStack()
        endpoint = loop.run(answering.enter_async_context(answer_on_loopback()))
        stack.callback(lambda: loop.run(answering.aclose()))
        add_case = stack.enter_context(_serve(ROOT, folder / "now", endpoint))
        cases = [add_case("Plain", False), add_case("Three typed arguments, two rules", True)]
        if options.base:
            code = check_out(options.base, folder / "code")
            add_case = stack.enter_context(_serve(code, folder / "base", endpoint))
            cases.append(add_case(f"Plain, at {options.base}", False))
        # The cases take turns, so that a busy spell falls on all. The first round only warms up.
        for case in cases * (_ROUNDS + 1):
            before = cpu_seconds(case.pid)
            loop.run(_call(case, options.calls))
            case.microseconds.append((cpu_seconds(case.pid) - before) / options.calls * 1e6)
    costs = [median(case.microseconds[1:]) for case in cases]
    rows = [
        [case.label, f"{cost:.0f}", f"{cost / costs[0]:.2f}"]
        for case, cost in zip(cases, costs, strict=True)
    ]
    print(table(["A read in a conversation", "CPU µs", "Against plain"], rows))


@contextmanager
def _serve(code: Path, folder: Path, endpoint: str) -> Iterator[Callable[[str, bool], Case]]:
    folder.mkdir()
    with run_oktivo(code, folder, make_environment(folder / "data", "", endpoint)) as (pid, api):
        headers = {"Authorization": api.headers["Authorization"]}
        agent = api.post("/agents", json={"name": "Cost"}).raise_for_status().json()["data"]

        def add_case(label: str, is_guarded: bool) -> Case:
            tool = {**_describe_tool(is_guarded), "agentId": agent["agentId"], "baseUrl": endpoint}
            api.post("/dynamic-tools", json=tool).raise_for_status()
            invoke = f"{api.base_url}agents/{agent['agentId']}/invoke"
            return Case(label, pid, invoke, headers, tool["toolName"])

        yield add_case


def _describe_tool(is_guarded: bool) -> JsonObject:
    """Both kinds send a variable, so that both read their conversation."""
    parameters = {
        name: {"type": "string", "description": name, **({"x-type": kind} if is_guarded else {})}
        for name, kind in _TYPES.items()
    }
    return {
        "toolName": "guarded" if is_guarded else "plain",
        "toolDescription": DESCRIPTION,
        "parameterSchema": {"type": "object", "properties": parameters, "required": list(_TYPES)},
        "path": "/fast/{{patient_id}}",
        "effect": "read",
        **({"requires": _RULES} if is_guarded else {}),
    }


def _make_call(tool: str) -> JsonObject:
    """Every call has other values, but for the email's domain."""
    number = next(_numbers)
    first = datetime(2031, 1, 1, tzinfo=UTC) + timedelta(minutes=number)
    offered = [(first + timedelta(hours=hours)).isoformat() for hours in range(5)]
    arguments = {
        "phone": f"+1 (415) {200 + number // 10_000 % 700}-{number % 10_000:04}",
        "email": f"Ada.{number}@example.com",
        "start": offered[2][:16],
    }
    context = {
        "conversationId": f"c{number}",
        "variables": {"patient_id": "P1", "offered": offered},
    }
    return {"toolName": tool, "arguments": arguments, **context}


async def _call(case: Case, count: int) -> None:
    calls = (_make_call(case.tool) for _ in range(count))

    async def keep_calling(session: aiohttp.ClientSession) -> None:
        for call in calls:
            async with session.post(case.url, json=call) as response:
                if not (result := await response.json()).get("success"):
                    raise SystemExit(f"A call failed, so its time would say nothing: {result}")

    async with aiohttp.ClientSession(headers=case.headers) as session:
        await asyncio.gather(*(keep_calling(session) for _ in range(_AT_ONCE)))


if __name__ == "__main__":
    main()
