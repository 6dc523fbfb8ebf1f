"""Importers, jobs and commands, and how live calls fare while the heavy ones run."""

import asyncio
import gc
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from aiohttp import ClientSession
from django.db.models import F

from benchmarks.instance import OKTIVO
from benchmarks.wide.remote import RESTLESS, RESTLESS_TOOLS
from benchmarks.wide.timing import LIVE_MS, Cost, Row
from benchmarks.wide.world import World
from benchmarks.work import ARGUMENTS, READ, WRITE
from oktivo.core.errors import Conflict
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import dump_json
from oktivo.jobs.actions import enqueue
from oktivo.jobs.models import UNFINISHED, Job, JobState
from oktivo.jobs.registry import known_kinds

_CALLS_A_SECOND = 100
_LIVE_SECONDS = 5
_OPENAPI = "/shared-tools/import/openapi"


def wait_for_jobs() -> None:
    while Job.unscoped.filter(state__in=UNFINISHED).exists():
        time.sleep(0.05)


def time_jobs() -> Iterator[Row]:
    """The scheduled ones, as the server ran them when it started."""
    wait_for_jobs()
    for kind in (name for name, kind in known_kinds().items() if kind.every):
        yield _describe_job(f"Job `{kind}`", kind)


def time_importers(world: World) -> Iterator[Row]:
    for count in (500, 5000):
        body = dump_json({"document": world.document(count)})
        yield Row(
            f"OpenAPI, {count:,} operations", world.meter.time_once(partial(_import, world, body))
        )
    for count in (50_000, 500_000):
        curl = {"curl": f"curl {world.endpoint} -d note={'a' * count}"}
        cost = world.meter.time_once(
            partial(world.api.post, "/dynamic-tools/import/curl", json=curl)
        )
        yield Row(f"cURL, {count // 1000} kB", cost)


def time_commands(folder: Path) -> Iterator[Row]:
    setup = ["setup", "--org", "Another", "--email", "another@example.com"]
    for command in (["migrate"], setup, ["rotate-keys"], ["backup", str(folder)]):
        started = time.perf_counter()
        subprocess.run([*OKTIVO, *command], check=True, stdout=subprocess.DEVNULL)
        yield Row(f"`oktivo {command[0]}`", Cost((time.perf_counter() - started) * 1000))


def time_live_calls(world: World) -> Iterator[Row]:
    document = dump_json({"document": world.document(5000)})
    yield _call_during("nothing else", world, partial(time.sleep, _LIVE_SECONDS))
    yield _call_during("an import", world, partial(_import, world, document))
    yield _call_during("saving 200 imported tools", world, partial(_save, world, world.add_draft()))
    yield _call_during("a sync of 200 OpenAPI operations", world, _prepare_import_sync(world))
    erase = partial(world.ask, "POST", "/erasures", {"callerNumber": world.new_caller()})
    yield _call_during("an erasure", world, erase)
    config = world.client.export_config()
    for tool in config["sharedTools"][:5]:
        tool["toolDescription"] = world.new_name()
    yield _call_during("exporting the configuration", world, world.client.export_config)
    yield _call_during("applying it", world, partial(world.client.apply_config, config))
    accept = _prepare_sync(world)
    yield _call_during(f"accepting a sync of {RESTLESS_TOOLS} MCP tools", world, accept)
    yield _call_during("an export of logs", world, partial(_export, world))
    yield _call_during("a migration", world, partial(_migrate, world))
    yield _describe_job("Job `tools.migrate`", "tools.migrate")


def time_purge(world: World) -> Iterator[Row]:
    """On a server that keeps a day less than was seeded."""
    yield _call_during("a purge", world, _purge)
    yield _describe_job("Job `logs.purge`, a day's logs", "logs.purge")


def _describe_job(label: str, kind: str) -> Row:
    """The longest run, since the schedule may add one that finds nothing to do."""
    ended = Job.unscoped.filter(kind=kind).exclude(state__in=UNFINISHED)
    job = ended.order_by(F("started_at") - F("finished_at"))[0]
    if job.state != JobState.SUCCEEDED or not (job.started_at and job.finished_at):
        return Row(label, None, note=f"not timed: {job.state}. {job.error}")
    return Row(label, Cost((job.finished_at - job.started_at).total_seconds() * 1000))


def _import(world: World, body: bytes) -> None:
    world.api.post(_OPENAPI, content=body).raise_for_status()


def _save(world: World, draft_id: str) -> None:
    picked = {"pick": list(range(200)), "connection": "none", "auth-type": "none"}
    if not world.site.post(f"/tools/import/openapi/{draft_id}", data=picked).is_redirect:
        raise RuntimeError("The imported tools weren't saved")


def _prepare_import_sync(world: World) -> Callable[[], object]:
    """Every imported operation is reworded."""
    page = f"/tools/import/openapi/{world.add_draft(wording=world.new_name())}"
    [sync_id] = re.findall(r'name="accept" value="(.*?)"', world.site.get(page).text)

    def accept() -> None:
        answer = world.site.post(page, data={"accept": sync_id}, follow_redirects=True)
        if "Changes accepted" not in answer.text:
            raise RuntimeError("The sync wasn't accepted")

    return accept


def _prepare_sync(world: World) -> Callable[[], object]:
    names = [f"t{number}" for number in range(RESTLESS_TOOLS)]
    fields = {"name": world.new_name(), "url": world.remote_url + RESTLESS, "tools": names}
    route = f"/mcp-servers/{world.ask('POST', '/mcp-servers', fields)['serverId']}/sync"
    return partial(world.ask, "POST", route, {"accept": world.ask("POST", route, {})["syncId"]})


def _export(world: World) -> None:
    deadline = time.monotonic() + _LIVE_SECONDS
    with world.site.stream("GET", "/logs/export?type=all&period=30d") as response:
        for _ in response.raise_for_status().iter_raw():
            if time.monotonic() > deadline:
                return


def _migrate(world: World) -> None:
    world.ask("POST", "/internal/scripts/migrate-shared-tools", {})
    wait_for_jobs()


def _purge() -> None:
    with suppress(Conflict):
        enqueue("logs.purge", None, exclusive=True)
    wait_for_jobs()


def _call_during(label: str, world: World, work: Callable[[], object]) -> Row:
    for name in (READ, WRITE):
        world.call(name)
    costs: list[Cost] = []
    # A collection in this process would count as the server's delay.
    gc.disable()
    times = asyncio.run(_call_steadily(world, lambda: costs.append(world.meter.time_once(work))))
    gc.enable()
    note = f"median {median(times):.1f}, worst {max(times):,.0f}, {len(times):,} calls"
    note += f" in {costs[0].ms / 1000:.1f} s"
    p99 = quantiles(times, n=100, method="inclusive")[-1]
    return Row(f"Live calls' p99 during {label}", costs[0]._replace(ms=p99), LIVE_MS, note=note)


async def _call_steadily(world: World, work: Callable[[], object]) -> list[float]:
    """Each call starts on time whether or not the last has ended, so a stall counts in full."""
    url = f"{world.api.base_url}agents/{world.agent_id}/invoke"

    async def call(name: str) -> float:
        body = {"toolName": name, "arguments": ARGUMENTS, "conversationId": new_id("call")}
        started = time.perf_counter()
        async with http.post(url, json=body) as response:
            if not (answer := await response.json())["success"]:
                raise RuntimeError(f"A live call failed: {answer}")
        return (time.perf_counter() - started) * 1000

    async with ClientSession(headers={"Authorization": world.api.headers["Authorization"]}) as http:
        working, calls = asyncio.create_task(asyncio.to_thread(work)), []
        while not working.done():
            for name in (READ, READ, READ, WRITE):
                calls.append(asyncio.create_task(call(name)))
                await asyncio.sleep(1 / _CALLS_A_SECOND)
        await working
        return await asyncio.gather(*calls)
