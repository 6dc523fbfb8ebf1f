"""The `oktivo` command, which adds a byte to a file for each query that Django sends.

python -m benchmarks.wide.server FILE serve --port 8000
"""

import os
import sys
from collections.abc import Callable
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

from oktivo import cli


def main() -> None:
    tally = os.open(sys.argv.pop(1), os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def count(execute: Callable[..., Any], *query: Any) -> Any:
        os.write(tally, b".")
        return execute(*query)

    def watch(connection: BaseDatabaseWrapper, **_: Any) -> None:
        if count not in connection.execute_wrappers:
            # First, since Django takes a passing wrapper off the end.
            connection.execute_wrappers.insert(0, count)

    connection_created.connect(watch)
    cli.main()


if __name__ == "__main__":
    main()
