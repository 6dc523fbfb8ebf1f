"""What the crash run saw at its endpoint, in its answers and in the database, and its faults."""

import mmap
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from benchmarks.instance import query_database, stream_database
from logs_app.details import codec

# Every credential, token and sensitive value of the run starts with this.
SECRET = "planted-"
_MASKED_ECHO = b'"seen":"Bearer [redacted]"'
_TABLES_OF_SQLITE = "SELECT name FROM sqlite_master WHERE type = 'table'"
_TABLES_OF_POSTGRES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"


class Answer(NamedTuple):
    ref: str
    log_id: str
    outcome: str


@dataclass
class Findings:
    # By the write's reference: requests that the endpoint took up, and those that it acted on.
    arrived: Counter[str] = field(default_factory=Counter)
    booked: Counter[str] = field(default_factory=Counter)
    # Writes that were asked for again under a new call id, which may retry one that failed.
    repeated: set[str] = field(default_factory=set)
    # Writes whose read-back the caller hasn't said yes to, and how many of them arrived.
    unagreed: set[str] = field(default_factory=set)
    sent_unagreed: int = 0
    erased: set[str] = field(default_factory=set)
    # Log ids of calls that ended before their conversation's erasure began, or that overlapped it.
    must_be_gone: set[str] = field(default_factory=set)
    may_be_gone: set[str] = field(default_factory=set)
    refresh_tokens: Counter[str] = field(default_factory=Counter)
    renewals: int = 0
    answers: list[Answer] = field(default_factory=list)
    refusals: Counter[int] = field(default_factory=Counter)
    broken: int = 0
    kills: int = 0
    # Each row's conversation and outcome, by its id.
    logs: dict[str, tuple[str, str]] = field(default_factory=dict)
    # Rows and files that hold a secret, and rows that hold its mask where the endpoint echoed it.
    leaks: int = 0
    masked_echoes: int = 0

    def read_stored(self, env: dict[str, str], folder: Path) -> None:
        # Before the database is opened, since closing it empties the write-ahead log.
        for path in (p for p in folder.rglob("*") if p.is_file() and p.stat().st_size):
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                self.leaks += data.find(SECRET.encode()) >= 0
        tables = _TABLES_OF_POSTGRES if env["OKTIVO_DATABASE_URL"] else _TABLES_OF_SQLITE
        for [table] in query_database(env, tables):
            self.leaks += sum(
                SECRET in str(row) for row in stream_database(env, f'SELECT * FROM "{table}"')
            )
        logs = "SELECT id, conversation_id, outcome, packed_detail FROM logs_app_calllog"
        for log_id, ref, outcome, packed in stream_database(env, logs):
            self.logs[log_id] = ref, outcome
            detail = codec.decompressor.decompress(packed)
            self.leaks += SECRET.encode() in detail
            self.masked_echoes += _MASKED_ECHO in detail

    def faults(self) -> dict[str, int]:
        logged = {conversation for conversation, _ in self.logs.values()}
        succeeded = [answer for answer in self.answers if answer.outcome == "succeeded"]
        gone = self.must_be_gone | self.may_be_gone
        return {
            "writes sent twice": sum(
                (self.booked if ref in self.repeated else self.arrived)[ref] > 1
                for ref in self.arrived
            ),
            "writes sent unrecorded": len(self.arrived.keys() - logged - self.erased),
            "writes sent without a yes": self.sent_unagreed,
            "answered calls not logged": sum(
                each.log_id not in self.logs and each.log_id not in gone for each in self.answers
            ),
            "erased calls still logged": len(self.must_be_gone & self.logs.keys()),
            "successes logged as something else": sum(
                self.logs.get(each.log_id, ("", "succeeded"))[1] != "succeeded"
                for each in succeeded
            ),
            "successes that booked nothing": sum(
                not (each.ref.startswith("read-") or self.booked[each.ref]) for each in succeeded
            ),
            "refresh tokens sent twice": sum(count > 1 for count in self.refresh_tokens.values()),
            "rows or files with a secret in clear": self.leaks,
            "refusals other than 503": self.refusals.total() - self.refusals[503],
        }
