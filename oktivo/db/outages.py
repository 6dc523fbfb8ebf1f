"""What the call path says and counts when the database is down."""

import logging
import time

from prometheus_client import Counter

logger = logging.getLogger(__name__)

DATABASE_ERRORS = Counter("oktivo_database_errors", "Times that the database failed live calls.")


DATABASE_DOWN = "The database is unavailable, so nothing was sent. Try again shortly"
_quiet_until = 0.0


def report_outage(error: Exception) -> None:
    """Counts each failure of the database, but logs one a second: calls come by the thousand."""
    global _quiet_until
    DATABASE_ERRORS.inc()
    if time.monotonic() >= _quiet_until:
        _quiet_until = time.monotonic() + 1
        logger.error("The database failed a call: %s", error)
