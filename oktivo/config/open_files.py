"""The process's limit on open files, and how it is divided. Every socket is one."""

import resource
from contextlib import suppress

from oktivo.core.limits import MAX_CALLS_IN_FLIGHT

_WANTED = 65_536
# For the database, the log, static files and jobs.
_SPARE = 100


def raise_limit() -> None:
    """The usual soft limit is 1,024, and any process may raise it as far as the hard one."""
    soft, hard = map(_bounded, limits := resource.getrlimit(resource.RLIMIT_NOFILE))
    if soft < hard:
        # macOS can refuse what its hard limit allows. The shares below follow what was granted.
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, limits[1]))


def most_calls() -> int:
    """A call holds two sockets: its caller's and its endpoint's."""
    return max(1, min(MAX_CALLS_IN_FLIGHT, _current_limit() // 2 - _SPARE))


def most_connections() -> int:
    """Those that clients may hold, leaving one for each call's endpoint."""
    return _current_limit() - _SPARE - most_calls()


def _current_limit() -> int:
    return _bounded(resource.getrlimit(resource.RLIMIT_NOFILE)[0])


def _bounded(limit: int) -> int:
    return _WANTED if limit == resource.RLIM_INFINITY else min(limit, _WANTED)
