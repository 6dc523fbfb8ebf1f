"""What calls share within a process: connections, caches and threads, all on one event loop.

Deadlines and waits use `time.monotonic()`, which is the event loop's clock too.
"""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, NamedTuple, ParamSpec, TypeVar

from django.db import InterfaceError, OperationalError

from agents_app.conversations import ConversationState, open_state, select_states
from logs_app.metrics import LOST_RECORDS, count_call
from logs_app.models import CallLog
from oktivo.config.open_files import most_calls
from oktivo.connections.oauth import TokenSource
from oktivo.connections.targets import address_policy
from oktivo.core.errors import Unavailable
from oktivo.db.batch_writer import LARGEST_BATCH, Writer
from oktivo.db.fast_reads import Lookup, select_by_id
from oktivo.db.outages import DATABASE_DOWN, report_outage
from oktivo.db.threads import leave_pool, with_connection
from oktivo.outbound.breaker import Breaker
from oktivo.outbound.sender import Sender
from tools_app.models import Claim
from tools_app.runtime.capacity import Capacity, Place
from tools_app.runtime.toolbox import Catalog
from tools_app.runtime.tracing import open_tracer
from tools_app.runtime.warm_up import WarmUp

P = ParamSpec("P")
T = TypeVar("T")

logger = logging.getLogger(__name__)

_LARGEST_BACKLOG = 10_000
_SECONDS_FOR_LATE_ANSWERS_AT_CLOSE = 3
_SECONDS_FOR_BACKGROUND_AT_CLOSE = 20


class Write(NamedTuple):
    """An item for the batch writer, with the function that commits it and the lock it needs."""

    handler: Callable[[list[Any]], Any]
    item: Any
    lock: str | tuple[str, ...] = ""

    @property
    def log(self) -> CallLog | None:
        """The row of the call that this write ends, if it ends one."""
        return getattr(self.item, "log", None)


class Runtime:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.sender = Sender(address_policy())
        self.capacity = Capacity(most_calls())
        self.writer = Writer(lambda: self.capacity.calls)
        self.tokens = TokenSource(self.sender, self.query)
        self.breaker = Breaker()
        self.tracer = open_tracer()
        self.catalog = Catalog(self.query)
        self.warm_up = WarmUp(self.sender, self.tokens, self.catalog, self.query, self.spawn)
        self.claim_states = Lookup(partial(select_by_id, Claim, "state"), missing="")
        # The sends of slow tools' calls.
        self.background: set[asyncio.Task[Any]] = set()
        self._threads = ThreadPoolExecutor(3, "oktivo-query", leave_pool)
        self._states = Lookup(select_states, missing="")
        # Writes that wait for the database to come back, oldest first.
        self._backlog: list[Write] = []
        self._tasks: set[asyncio.Task[Any]] = set()

    async def query(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs a selector or an action on a thread."""
        try:
            job = partial(with_connection, work, *args, **kwargs)
            return await self.loop.run_in_executor(self._threads, job)
        except (OperationalError, InterfaceError) as error:
            report_outage(error)
            raise Unavailable(DATABASE_DOWN) from None

    async def conversation(self, key: str) -> ConversationState:
        return open_state(await self._states.read(key))

    async def record(self, write: Write) -> None:
        """Commits a call's record. If the database is down it is queued, and the caller goes on."""
        if log := write.log:
            count_call(log)
        if await _is_refused(self._submit(write)):
            if len(self._backlog) >= _LARGEST_BACKLOG:
                _report_lost([write])
                return
            if not self._backlog:
                self.spawn(self._work_off_backlog())
            self._backlog.append(write)

    def spawn(self, work: Coroutine[Any, Any, T], place: Place | None = None) -> asyncio.Task[T]:
        """Starts work that goes on whether or not its caller stays, and keeps `place` till then."""
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        if place:
            task.add_done_callback(lambda _: self.capacity.give_back(place))
        return task

    async def close(self) -> None:
        give_up_at = time.monotonic() + _SECONDS_FOR_BACKGROUND_AT_CLOSE
        # A counter is cheaper than an event for each call.
        while self.capacity.calls:
            if time.monotonic() > give_up_at:
                # Each records that it was cut off, which it couldn't if the process were killed.
                for sending in self.background:
                    sending.cancel()
            await asyncio.sleep(0.02)
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_SECONDS_FOR_LATE_ANSWERS_AT_CLOSE)
        for task in self._tasks:
            task.cancel()
        self.warm_up.close()
        while self._backlog and await self._retry_backlog():
            pass
        if self._backlog:
            _report_lost(self._backlog)
        await self.tokens.close()
        await self.sender.close()
        await self.writer.close()
        await self.catalog.revisions.close()
        await self._states.close()
        await self.claim_states.close()
        self._threads.shutdown()
        if self.tracer:
            await asyncio.to_thread(self.tracer.close)

    def _submit(self, write: Write) -> asyncio.Future[Any]:
        return self.writer.submit(write.handler, write.item, lock=write.lock)

    async def _work_off_backlog(self) -> None:
        while self._backlog:
            if not await self._retry_backlog():
                await asyncio.sleep(1)

    async def _retry_backlog(self) -> bool:
        oldest = self._backlog[:LARGEST_BATCH]
        commits = [(write, self._submit(write)) for write in oldest]
        refused = [write for write, commit in commits if await _is_refused(commit)]
        self._backlog[: len(oldest)] = refused
        return not refused


async def _is_refused(commit: asyncio.Future[Any]) -> bool:
    """Whether it failed because the database is down, and so may be tried again."""
    try:
        await commit
    except Unavailable:
        return True
    except Exception:
        LOST_RECORDS.inc()
        logger.exception("A call's record can't be written")
    return False


def _report_lost(writes: Sequence[Write]) -> None:
    LOST_RECORDS.inc(len(writes))
    calls = [write.log.id for write in writes if write.log]
    logger.error("The database stayed down, so the end of these calls is not logged: %s", calls)


_current: Runtime | None = None
_starting = threading.Lock()


@asynccontextmanager
async def open_runtime() -> AsyncIterator[Runtime]:
    global _current
    runtime = _current = Runtime()
    try:
        yield runtime
    finally:
        await runtime.close()
        _current = None


def run_sync(work: Callable[[Runtime], Coroutine[Any, Any, T]]) -> T:
    """The way in for views, jobs and commands. Call it outside any transaction.

    It uses the server's runtime or, in a process that has none, one on a thread of its own.
    """
    global _current
    with _starting:
        if _current is None:
            loop = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="oktivo-runtime", daemon=True).start()
            _current = asyncio.run_coroutine_threadsafe(_new_runtime(), loop).result()
        runtime = _current
    # The wait may be long, so this thread's pooled connection goes back first.
    return with_connection(asyncio.run_coroutine_threadsafe, work(runtime), runtime.loop).result()


def flush_spans() -> None:
    """For a process that is about to exit. Nothing closes the runtime that `run_sync` makes."""
    if _current and _current.tracer:
        _current.tracer.close()


async def _new_runtime() -> Runtime:
    return Runtime()
