"""Runs a long write on SQLite without the write lock, and then makes its changes in a moment.

Nearly all of a write's time is Python's. So it first runs on a private database in memory, with the
real one attached for reading. A table is copied into memory when it is first written to, and from
then on hides the real one. The statements that write are kept, to be sent again for real.
"""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, connections, models, transaction

_IN_MEMORY = ":memory:"
_WRITE = re.compile(r'(?:INSERT (?:OR IGNORE )?INTO|UPDATE|DELETE FROM) "(\w+)"')


@dataclass(slots=True)
class Script:
    """What a rehearsal wrote. It holds only while the rows that it read stay as they were."""

    statements: list[tuple[str, Any]] = field(default_factory=list)
    on_commit: list[Any] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.statements or self.on_commit)

    def perform(self) -> None:
        """Call it in a transaction, after checking that the rehearsal still holds."""
        with closing(connections[DEFAULT_DB_ALIAS].cursor()) as cursor:
            for sql, params in self.statements:
                cursor.execute(sql, params)
        for _, callback, robust in self.on_commit:
            transaction.on_commit(callback, robust=robust)


@contextmanager
def rehearse(organization_id: str, *, unread: Collection[type[models.Model]]) -> Iterator[Script]:
    """Within it, this thread's writes go to the script. Its reads see one moment's rows, and those.

    A rehearsal that is rolled back, by `transaction.set_rollback`, leaves the script empty.
    It may write only this organization's rows. `unread` are large tables that aren't worth copying:
    it only inserts or upserts their rows, and doesn't look for the older ones after that.
    """
    real, script = connections[DEFAULT_DB_ALIAS], Script()
    stage = type(real)({**real.settings_dict, "NAME": _IN_MEMORY, "OPTIONS": {}}, real.alias)
    stage.ensure_connection()
    with closing(stage.connection) as database:
        # Parent rows may be in the other database. The real write checks them.
        database.execute("PRAGMA foreign_keys=OFF")
        address = Path(real.settings_dict["NAME"]).absolute().as_uri()
        database.execute("ATTACH ? AS live", [f"{address}?mode=ro"])
        recorder = _Recorder(database, script, organization_id, unread)
        connections[DEFAULT_DB_ALIAS] = stage
        try:
            with transaction.atomic(), stage.execute_wrapper(recorder):
                yield script
                if transaction.get_rollback():
                    script.statements.clear()
                else:
                    script.on_commit, stage.run_on_commit = stage.run_on_commit, []
        finally:
            connections[DEFAULT_DB_ALIAS] = real


def is_rehearsing() -> bool:
    return bool(connections[DEFAULT_DB_ALIAS].settings_dict["NAME"] == _IN_MEMORY)


@dataclass(slots=True)
class _Recorder:
    database: Any
    script: Script
    organization_id: str
    unread: Collection[type[models.Model]]
    # By savepoint, how many statements came before it.
    marks: dict[str, int] = field(default_factory=dict)

    def __call__(
        self, execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Any
    ) -> Any:
        statements = self.script.statements
        if write := _WRITE.match(sql):
            self._copy(write[1])
        result = execute(sql, params, many, context)
        if sql.startswith("SAVEPOINT"):
            self.marks[sql.split()[-1]] = len(statements)
        elif sql.startswith("ROLLBACK TO"):
            del statements[self.marks[sql.split()[-1]] :]
        elif write:
            # Even one that found no row: a live call may add one, such as an incident, meanwhile.
            statements.extend((sql, each) for each in (params if many else [params]))
        return result

    def _copy(self, table: str) -> None:
        run = self.database.execute
        # Asked each time, since rolling back to a savepoint can drop a copy.
        if run("SELECT 1 FROM main.sqlite_master WHERE name = ?", [table]).fetchone():
            return
        schema = "SELECT sql FROM live.sqlite_master WHERE tbl_name = ? AND sql IS NOT NULL"
        [definition], *indexes = run(f"{schema} ORDER BY type != 'table'", [table]).fetchall()
        run(definition)
        if (model := _models()[table]) not in self.unread:
            rows = f'SELECT * FROM live."{table}" WHERE {_belongs(model)}'
            run(f'INSERT INTO main."{table}" {rows}', {"organization": self.organization_id})
        # Last, since building an index is quicker than adding each row to it.
        for [index] in indexes:
            run(index)


@cache
def _models() -> dict[str, type[models.Model]]:
    return {model._meta.db_table: model for model in apps.get_models(include_auto_created=True)}


def _belongs(model: type[models.Model]) -> str:
    """A condition for the rows of `:organization`, or for all if they have no such owner."""
    fields: list[Any] = list(model._meta.concrete_fields)
    if any(each.column == "organization_id" and not each.null for each in fields):
        return "organization_id = :organization"
    for key in (each for each in fields if each.many_to_one and not each.null):
        parent = key.related_model
        owned = f'SELECT id FROM live."{parent._meta.db_table}" WHERE {_belongs(parent)}'
        return f'"{key.column}" IN ({owned})'
    return "TRUE"
