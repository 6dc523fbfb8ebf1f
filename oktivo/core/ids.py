"""Ids that sort by the time they were made, so one index serves both paging and date ranges."""

import os
import time
from datetime import datetime


def new_id(prefix: str, at: datetime | None = None) -> str:
    start = first_id_at(prefix, at) if at else f"{prefix}_{time.time_ns() // 1000:014x}"
    return start + os.urandom(6).hex()


def first_id_at(prefix: str, at: datetime) -> str:
    """A bound that sorts after every id made before `at`, and before all the others."""
    microseconds = min(max(round(at.timestamp() * 1_000_000), 0), 16**14 - 1)
    return f"{prefix}_{microseconds:014x}"
