"""Kombu's broker in memory, with a consumer that sleeps until a message comes.

Kombu's own polls, which wakes an idle server many times a second and still starts each job late.
"""

from typing import Any

from kombu.transport import memory

# As long as Celery's loop allows for one wait.
_WAIT_SECONDS = 2


class Channel(memory.Channel):
    def _get(self, queue: str, timeout: float | None = None) -> Any:
        messages = self._queue_for(queue)  # type: ignore[no-untyped-call]
        return messages.get(timeout=_WAIT_SECONDS)


class Transport(memory.Transport):
    Channel = Channel
    polling_interval = 0.05
