"""What calls share within a process. It all belongs to one event loop."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, NamedTuple, ParamSpec, TypeVar

from django.db import InterfaceError, OperationalError

from logs_app.writer import DATABASE_DOWN, Writer
from oktivo.connections.oauth import TokenSource
from oktivo.connections.targets import address_policy
from oktivo.core.errors import Unavailable
from oktivo.outbound.sender import Sender
from oktivo.storage import with_connection
from tools_app.runtime.breaker import Breaker
from tools_app.runtime.catalog import Catalog

P = ParamSpec("P")
T = TypeVar("T")

logger = logging.getLogger(__name__)

_RETRY_PAUSES = (1, 2, 4, 8, 15, 30)
_SECONDS_FOR_LATE_ANSWERS_AT_CLOSE = 3


class Write(NamedTuple):
    handler: Callable[[list[Any]], Any]
    item: Any
    lock: str = ""


class Runtime:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.sender = Sender(address_policy())
        self.writer = Writer()
        self.tokens = TokenSource(self.sender)
        self.breaker = Breaker()
        self.catalog = Catalog(self.query)
        self.calls_in_flight = 0
        self._threads = ThreadPoolExecutor(4, "oktivo-query")
        self._tasks: set[asyncio.Task[Any]] = set()

    async def query(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs a selector or an action on a thread."""
        try:
            job = partial(with_connection, work, *args, **kwargs)
            return await self.loop.run_in_executor(self._threads, job)
        except (OperationalError, InterfaceError) as error:
            logger.error("The database refused a query: %s", error)
            raise Unavailable(DATABASE_DOWN) from None

    async def record(self, *writes: Write) -> None:
        """Commits what has happened. If the database is down, the caller still gets its result."""
        commits = [self.writer.submit(w.handler, w.item, lock=w.lock) for w in writes]
        for write, commit in zip(writes, commits, strict=True):
            try:
                await commit
            except Unavailable:
                self.spawn(self._record_later(write))
            except Exception:
                logger.exception("A call's record can't be written")

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts work that goes on whether or not its caller stays."""
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        while self.calls_in_flight:  # noqa: ASYNC110 (a counter is cheaper than an event per call)
            await asyncio.sleep(0.02)
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_SECONDS_FOR_LATE_ANSWERS_AT_CLOSE)
        for task in self._tasks:
            task.cancel()
        await self.sender.close()
        await self.writer.close()
        await self.catalog.revisions.close()
        self._threads.shutdown()

    async def _record_later(self, write: Write) -> None:
        for pause in _RETRY_PAUSES:
            await asyncio.sleep(pause)
            try:
                await self.writer.submit(write.handler, write.item, lock=write.lock)
            except Unavailable:
                continue
            return
        logger.error("A call's record was lost: the database stayed down for a minute")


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


async def _new_runtime() -> Runtime:
    return Runtime()
