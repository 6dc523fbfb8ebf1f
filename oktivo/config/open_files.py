"""Raises the process's limit on open files, and divides it."""

import resource
from contextlib import suppress

from oktivo.core.limits import MAX_CALLS_IN_FLIGHT
from oktivo.outbound.file_limit import bounded, current_limit, most_idle_sockets

# For the database, the log, static files and jobs.
_SPARE = 100
# One for tools, and one for models.
_SENDERS = 2


def raise_limit() -> None:
    """The usual soft limit is 1,024, and any process may raise it as far as the hard one."""
    soft, hard = map(bounded, limits := resource.getrlimit(resource.RLIMIT_NOFILE))
    if soft < hard:
        # macOS can refuse what its hard limit allows. The shares below follow what was granted.
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, limits[1]))


def most_calls() -> int:
    """A call holds two sockets: its caller's and its endpoint's."""
    return max(1, min(MAX_CALLS_IN_FLIGHT, _for_use() // 2 - _SPARE))


def most_connections() -> int:
    """Those that clients may hold, leaving one for each call's endpoint."""
    return _for_use() - _SPARE - most_calls()


def _for_use() -> int:
    return current_limit() - _SENDERS * most_idle_sockets()
