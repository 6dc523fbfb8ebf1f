"""The process's limit on open files. Every socket is one."""

import resource

_WANTED = 65_536


def current_limit() -> int:
    return bounded(resource.getrlimit(resource.RLIMIT_NOFILE)[0])


def bounded(limit: int) -> int:
    return _WANTED if limit == resource.RLIM_INFINITY else min(limit, _WANTED)


def most_idle_sockets() -> int:
    """Those that one sender may keep open for later requests: pooled ones and spares."""
    return current_limit() // 16
