"""Large calls take turns on a thread, and end as small ones do."""

import asyncio
import threading

from tools_app.runtime.heavy_work import run_heavy


def test_an_organization_waits_for_its_own_heavy_work_and_for_no_others():
    done, may_end = [], threading.Event()

    async def work():
        first = asyncio.create_task(run_heavy("a", lambda: done.append(may_end.wait(30))))
        second = asyncio.create_task(run_heavy("a", lambda: done.append("second")))
        await asyncio.sleep(0)
        await run_heavy("b", lambda: done.append("other"))
        may_end.set()
        await asyncio.gather(first, second)

    thread = threading.Thread(target=asyncio.run, args=[work()])
    thread.start()
    thread.join()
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
