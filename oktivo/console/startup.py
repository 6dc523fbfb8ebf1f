"""What must hold before a command serves or writes: current tables, and keys that fit them."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.files import locks
from django.core.management import CommandError, call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

from oktivo.connections.sealing import check_keys
from oktivo.connections.targets import address_policy

# Outside the 32-bit range that the writer's locks use.
_MIGRATION_LOCK = 2**40


def prepare_database() -> None:
    try:
        address_policy()
    except ValueError as error:
        raise CommandError(f"OKTIVO_ALLOWED_TARGETS: {error}") from None
    try:
        with _one_at_a_time():
            executor = MigrationExecutor(connection)
            if executor.migration_plan(executor.loader.graph.leaf_nodes()):
                call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
        check_keys()
    except OperationalError as error:
        raise CommandError(f"The database can't be reached: {error}") from None
    except ImproperlyConfigured as error:
        raise CommandError(error) from None


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    """Processes that start together would otherwise run the same migration."""
    if connection.vendor == "sqlite":
        with (settings.DATA_DIR / "migrate.lock").open("w") as file:
            locks.lock(file, locks.LOCK_EX)
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [_MIGRATION_LOCK])
