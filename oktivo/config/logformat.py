"""The process's log: a JSON object a line for a collector, or text for a terminal.

An exception's message often quotes the value that caused it, which may be a credential. So only its
type and location are logged, except for kinds whose messages quote nothing.
"""

import json
import logging
import os
import re
import traceback
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from django.db import InterfaceError, OperationalError

from oktivo.core.redaction import MASK, SHORTEST_SECRET

# The text after these markers is a token or, from asyncio, a callback's arguments.
_TELLTALES = re.compile(r"(/password/reset/)\S+|(Exception in callback [^(]*\().*")
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)\S+@")


class Formatter(logging.Formatter):
    def __init__(self, as_json: bool, secrets: Sequence[str]) -> None:
        super().__init__()
        self._as_json = as_json
        self._secrets = [secret for secret in secrets if len(secret) >= SHORTEST_SECRET]

    def format(self, record: logging.LogRecord) -> str:
        errors = list(_chain(record.exc_info[1] if record.exc_info else None))
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = self._mask(_message(record, errors))
        causes = [(self._mask(describe_error(error)), _frames(error)) for error in errors]
        if not self._as_json:
            lines = [f"{time} {record.levelname} {record.name}: {message}"]
            for error, frames in reversed(causes):
                lines += [*(f"    {frame}" for frame in frames), f"  {error}"]
            return "\n".join(lines)
        entry: dict[str, object] = {
            "time": time,
            "level": record.levelname,
            "logger": record.name,
            "pid": record.process,
            "message": message,
        }
        if causes:
            entry["errors"] = [{"error": error, "stack": frames} for error, frames in causes]
        return json.dumps(entry)

    def _mask(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        text = _TELLTALES.sub(lambda found: f"{found[1] or found[2]}{MASK}", text)
        return _URL_PASSWORD.sub(lambda found: f"{found[1]}{MASK}@", text)


def describe_error(error: BaseException) -> str:
    kind = type(error)
    if isinstance(error, OSError) and isinstance(error.errno, int) and error.errno > 0:
        return f"{kind.__name__}: {os.strerror(error.errno)}"
    # These errors describe an outage, such as a full disk. Only later lines quote the SQL.
    is_outage = isinstance(error, OperationalError | InterfaceError) or (
        kind.__module__.partition(".")[0] in ("sqlite3", "psycopg", "kombu", "redis")
        and any(base.__name__ in ("OperationalError", "ConnectionError") for base in kind.__mro__)
    )
    if is_outage or isinstance(error, ImportError):
        return f"{kind.__name__}: {_first_line(str(error))}"
    return kind.__name__


def _message(record: logging.LogRecord, errors: Sequence[BaseException]) -> str:
    message = record.getMessage()
    given = [record.msg, *(record.args or ())]
    for error in (*errors, *(item for item in given if isinstance(item, BaseException))):
        quoted = "|".join(re.escape(text) for text in (repr(error), str(error)) if text)
        message = describe_error(error).join(re.split(quoted, message))
    # Libraries put the objects involved, with their contents, on the lines that follow.
    return _first_line(message)


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0]


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """The exception, and all that led to it or is grouped in it."""
    waiting, seen = [error], set()
    while waiting:
        if (error := waiting.pop()) is not None and id(error) not in seen:
            seen.add(id(error))
            yield error
            waiting.append(error.__cause__ or error.__context__)
            if isinstance(error, BaseExceptionGroup):
                waiting += error.exceptions


def _frames(error: BaseException) -> list[str]:
    return [
        f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
