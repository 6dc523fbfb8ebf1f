"""How long to wait before trying again, with a caller on the line."""

import random
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_FIRST_DELAY_SECONDS = 0.1
_MAX_DOUBLINGS = 4


def retry_delay(attempt: int, retry_after: str, now: datetime) -> float:
    """Seconds to wait after `attempt` (from 1) failed. Never less than the endpoint asked for."""
    backoff = _FIRST_DELAY_SECONDS * 2.0 ** min(attempt - 1, _MAX_DOUBLINGS)
    return max(backoff * random.uniform(0.75, 1.25), _asked_for(retry_after.strip(), now))


def _asked_for(retry_after: str, now: datetime) -> float:
    if retry_after.replace(".", "", 1).isdecimal():
        return float(retry_after)
    try:
        moment = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return 0
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - now).total_seconds()
