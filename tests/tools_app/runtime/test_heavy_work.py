"""Large calls take turns on a thread, and end as small ones do."""

import asyncio
import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tools_app.runtime.heavy_work import run_heavy

HUGE = 5_000_000


def run_to_end(work):
    """On a thread, since a browser's event loop may be running on this one."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, work()).result()


def test_one_slow_step_takes_only_its_organization_off_the_loop():
    def spin():
        end = time.thread_time() + 0.02
        while time.thread_time() < end:
            pass

    async def is_on_loop(organization):
        return await run_heavy(organization, 50_000, threading.get_ident) == threading.get_ident()

    async def work():
        before = await is_on_loop("slow")
        await run_heavy("slow", 50_000, spin)
        return before, await is_on_loop("slow"), await is_on_loop("quick")

    assert run_to_end(work) == (True, False, True)


def test_no_garbage_is_collected_on_a_steps_time():
    def allocate():
        before = gc.get_stats()
        kept = [[] for _ in range(2 * gc.get_threshold()[0])]
        return bool(kept) and gc.get_stats() == before

    assert run_to_end(lambda: run_heavy("tidy", 50_000, allocate))
    assert gc.isenabled()


def test_an_organization_waits_for_its_own_heavy_work_and_for_no_others():
    done, may_end = [], threading.Event()

    async def work():
        first = asyncio.create_task(run_heavy("a", HUGE, lambda: done.append(may_end.wait(30))))
        second = asyncio.create_task(run_heavy("a", HUGE, lambda: done.append("second")))
        await asyncio.sleep(0)
        await run_heavy("b", HUGE, lambda: done.append("other"))
        may_end.set()
        await asyncio.gather(first, second)

    run_to_end(work)
    assert done == ["other", True, "second"]


def test_a_write_with_large_arguments_is_checked_and_sent_once(api, agent, endpoint):
    rows = {"type": "array", "description": "Rows", "items": {"type": "integer"}}
    api.add_tool(endpoint.url, agent, parameterSchema={"properties": {"rows": rows}})
    many = list(range(20_000))

    refused = api.invoke(agent, arguments={"rows": [*many, "x"]})
    assert list(refused["result"]["fields"]) == ["rows.20000"]

    answers = [api.invoke(agent, arguments={"rows": many}, conversationId="c") for _ in range(2)]
    assert [(each["success"], each["repeated"]) for each in answers] == [
        (True, False),
        (True, True),
    ]
    assert len(endpoint.requests) == 1
