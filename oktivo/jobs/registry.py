"""The kinds of job that this process can run, declared with `@job` in any app's `tasks.py`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

from django.utils.module_loading import autodiscover_modules

from oktivo.core.jsonvalue import Json
from oktivo.jobs.models import Job

Work = Callable[[Job], Json]


@dataclass(frozen=True, slots=True)
class JobKind:
    work: Work
    every: timedelta | None
    rerun: bool
    retry_for: timedelta


_kinds: dict[str, JobKind] = {}


def job(
    kind: str,
    every: timedelta | None = None,
    rerun: bool = True,
    retry_for: timedelta = timedelta(0),
) -> Callable[[Work], Work]:
    """Declares a kind of job. What the function returns is the job's result.

    With `every`, it runs once in each such period, however many processes there are. If its process
    dies it starts again, so pass `rerun=False` for work that must not happen twice. A job that
    raises `Unavailable` is tried again, with growing pauses, until it is `retry_for` old.
    """

    def register(work: Work) -> Work:
        if kind in _kinds:
            raise ValueError(f"There is already a job of kind {kind!r}")
        _kinds[kind] = JobKind(work, every, rerun, retry_for)
        return work

    return register


@cache
def known_kinds() -> Mapping[str, JobKind]:
    autodiscover_modules("tasks")
    return _kinds
