from datetime import UTC, datetime

import pytest

from oktivo.outbound.retries import retry_delay

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(("attempt", "about"), [(1, 0.1), (2, 0.2), (3, 0.4), (5000, 1.6)])
def test_the_delay_doubles_up_to_a_ceiling_with_jitter(attempt, about):
    delays = {retry_delay(attempt, "", NOW) for _ in range(20)}
    assert len(delays) > 1
    assert all(delay == pytest.approx(about, rel=0.25) for delay in delays)


@pytest.mark.parametrize(
    "header", ["3", " 3.0 ", "Sun, 01 Mar 2026 12:00:03 GMT", "Sun Mar  1 12:00:03 2026"]
)
def test_retry_after_is_honoured_as_seconds_or_a_date(header):
    assert retry_delay(1, header, NOW) == 3


@pytest.mark.parametrize("header", ["soon", "-5", "nan", "²", ".", "Sun, 01 Mar 2020 12:00:00 GMT"])
def test_a_retry_after_that_is_junk_or_past_is_ignored(header):
    assert retry_delay(1, header, NOW) == pytest.approx(0.1, rel=0.25)
