"""The sample clinic's patients and appointments. Its slots are always in the future."""

import sqlite3
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from oktivo.core.jsonvalue import JsonObject

# The 555-01xx numbers are reserved for fiction.
PATIENTS: dict[str, JsonObject] = {
    "P-1001": {"name": "Alex Sample", "dateOfBirth": "1984-03-09", "phone": "+12025550101"},
    "P-1002": {"name": "Robin Sample", "dateOfBirth": "2016-11-21", "phone": "+12025550101"},
    "P-1003": {"name": "Jordan Example", "dateOfBirth": "1957-06-30", "phone": "+12025550142"},
}

_TIMES = ("09:00", "09:30", "10:00", "11:30", "14:00", "14:30", "16:00")
_DAYS_AHEAD = 90

_TABLE = """
    CREATE TABLE IF NOT EXISTS appointment (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        patient_id TEXT NOT NULL,
        slot TEXT NOT NULL UNIQUE,
        reason TEXT NOT NULL
    )
"""


def list_slots() -> list[str]:
    """Every weekday slot from tomorrow on, free or not. As text they sort by time."""
    days = (_today() + timedelta(days=ahead) for ahead in range(1, _DAYS_AHEAD + 1))
    return [f"{day}T{time}" for day in days if day.weekday() < 5 for time in _TIMES]


class Diary:
    def __init__(self, path: Path) -> None:
        # The connection is opened here, and then used only by the thread that serves the clinic.
        self._database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self._database.execute(_TABLE)

    def close(self) -> None:
        self._database.close()

    def list_free_slots(self, start: str) -> list[str]:
        taken = {slot for (slot,) in self._database.execute("SELECT slot FROM appointment")}
        return [slot for slot in list_slots() if slot >= start and slot not in taken]

    def list_appointments(self, patient_id: str) -> list[JsonObject]:
        rows = self._database.execute(
            "SELECT number, slot, reason FROM appointment"
            " WHERE patient_id = ? AND slot >= ? ORDER BY slot",
            (patient_id, _today().isoformat()),
        )
        return [_describe(*row) for row in rows]

    def book(self, patient_id: str, slot: str, reason: str) -> JsonObject | None:
        """None if the slot is taken."""
        added = self._database.execute(
            "INSERT OR IGNORE INTO appointment (patient_id, slot, reason) VALUES (?, ?, ?)",
            (patient_id, slot, reason),
        )
        return _describe(added.lastrowid or 0, slot, reason) if added.rowcount else None

    def cancel(self, patient_id: str, appointment_id: str) -> JsonObject | None:
        """None if the patient has no such appointment."""
        for found in self.list_appointments(patient_id):
            if found["id"] == appointment_id:
                self._database.execute("DELETE FROM appointment WHERE slot = ?", (found["slot"],))
                return found
        return None


def _describe(number: int, slot: str, reason: str) -> JsonObject:
    return {"id": f"A-{number}", "slot": slot, "reason": reason}


def _today() -> date:
    return datetime.now(UTC).date()
