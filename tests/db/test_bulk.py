"""A row saved in bulk is stored just as the ORM would store it."""

from datetime import UTC, datetime, timedelta, timezone

import pytest
from django.db import connection

from logs_app.models import CallLog
from oktivo.core.ids import new_id
from oktivo.db.bulk import upsert

AWKWARD = "'\"\\\\ \\u0000 %s %(a)s ? $1 {a,b} \n\t\x7f é\u2028😀 "
EAST = timezone(timedelta(hours=5, minutes=45))


def stored(log):
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT * FROM {CallLog._meta.db_table} WHERE id = %s", [log.id])
        return [(type(value), value) for value in cursor.fetchone() if value != log.id]


@pytest.mark.parametrize(
    "columns",
    [
        {"agent_name": AWKWARD, "tool_name": "null", "call_id": "007", "conversation_id": "[1]"},
        {"packed_detail": bytes(range(256))},
        {"plain_detail": {AWKWARD: [AWKWARD, "\0", 10**30, 0.1, None, True], "b": 1, "a": {}}},
        {"plain_detail": "null"},
        {"status": 0, "duration_ms": 2**31 - 1, "repeated": True},
        {"running_until": datetime(2030, 1, 1, tzinfo=UTC)},
        {"running_until": datetime(2030, 1, 1, 0, 0, 0, 120, tzinfo=EAST)},
    ],
    ids=["text", "bytes", "JSON", "JSON text", "numbers", "a whole second", "another zone"],
)
def test_a_value_is_stored_as_the_orm_stores_it(tenant, columns):
    plain = {
        "organization_id": tenant.organization.id,
        "created_at": datetime.now(UTC),
        "duration_ms": 0,
        **dict.fromkeys(["is_shared", "repeated", "was_sent"], False),
    }
    saved, added, replaced = (CallLog(id=new_id("log"), **plain | columns) for _ in range(3))
    saved.save()
    upsert([CallLog(id=replaced.id, **plain)])
    upsert([added, replaced], tuple(columns))
    found = [stored(log) for log in (saved, added, replaced)]
    CallLog.unscoped.filter(organization_id=tenant.organization.id).delete()
    assert found[0] == found[1] == found[2]
