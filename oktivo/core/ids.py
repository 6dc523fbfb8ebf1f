"""Ids that sort by the time they were made, so one index serves both paging and date ranges."""

import random
import time
from datetime import datetime

# The prefixes that code tells things apart by.
SHARED_TOOL, INLINE_TOOL, MCP_SERVER = "stl", "dtl", "mcp"
# A built-in tool is neither: it has one id for everyone.
SAVED_TOOLS = (SHARED_TOOL, INLINE_TOOL)

# An id is no secret, and asking the system for each would hand the GIL to another thread.
_random = random.Random()


def new_id(prefix: str, at: datetime | None = None) -> str:
    start = first_id_at(prefix, at) if at else f"{prefix}_{time.time_ns() // 1000:014x}"
    return f"{start}{_random.getrandbits(48):012x}"


def is_id_of(text: str, *prefixes: str) -> bool:
    """Whether the text has the form of an id of one of these kinds."""
    prefix, separator, _ = text.partition("_")
    return bool(separator) and prefix in prefixes


def first_id_at(prefix: str, at: datetime) -> str:
    """A bound that sorts after every id made before `at`, and before all the others."""
    microseconds = min(max(round(at.timestamp() * 1_000_000), 0), 16**14 - 1)
    return f"{prefix}_{microseconds:014x}"
