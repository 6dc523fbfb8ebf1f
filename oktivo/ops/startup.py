"""What must hold before a command serves or writes: current tables, and keys that fit them."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.files import locks
from django.core.management import CommandError, call_command
from django.db import DatabaseError, connection, connections
from django.db.migrations.executor import MigrationExecutor

from oktivo.connections.encryption import check_keys, decrypt, digest_key, encrypt, use_digest_key
from oktivo.connections.targets import address_policy
from oktivo.db.threads import leave_pool
from oktivo.ops.models import DigestKey

# Outside the 32-bit range that the writer's locks use.
_MIGRATION_LOCK = 2**40


def prepare_database() -> None:
    try:
        address_policy()
    except ValueError as error:
        raise CommandError(f"OKTIVO_ALLOWED_TARGETS: {error}") from None
    with explained_failures(), outside_pool():
        connection.prepare_database()
        with _one_at_a_time():
            executor = MigrationExecutor(connection)
            if executor.migration_plan(executor.loader.graph.leaf_nodes()):
                call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
            check_keys()
            load_digest_key()


@contextmanager
def explained_failures() -> Iterator[None]:
    """Reports a fault in the command's environment as one sentence, without a traceback."""
    try:
        yield
    except DatabaseError as error:
        where = connection.settings_dict["NAME"]
        raise CommandError(f"The database {where} can't be used: {error}") from None
    except (ImproperlyConfigured, OSError) as error:
        raise CommandError(error) from None


@contextmanager
def hold_lock(name: str) -> Iterator[None]:
    """Waits for any other process that holds it and has the same data directory."""
    with (settings.DATA_DIR / f"{name}.lock").open("w") as file:
        locks.lock(file, locks.LOCK_EX)
        yield


def load_digest_key() -> None:
    first = {"sealed_key": encrypt(digest_key().hex())}
    stored, _ = DigestKey.objects.get_or_create(id=1, defaults=first)
    use_digest_key(bytes.fromhex(decrypt(stored.sealed_key)))


@contextmanager
def outside_pool() -> Iterator[None]:
    """Connects without the pool, whose error would not say why it has no connection."""
    usual = connections["default"]
    leave_pool()
    try:
        yield
    finally:
        connection.close()
        connections["default"] = usual


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    """Holds the migration lock, so that processes that start together don't both migrate."""
    if connection.vendor == "sqlite":
        with hold_lock("migrate"):
            yield
        return
    # Behind a pooler only a transaction can own a lock, so it gets a connection of its own.
    with closing(connection.copy()) as holder, holder.cursor() as cursor:
        while True:
            cursor.execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0")
            cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [_MIGRATION_LOCK])
            if cursor.fetchone()[0]:
                break
            # Waiting in the database could take the pooler's last session from the one migrating.
            cursor.execute("ROLLBACK")
            time.sleep(0.2)
        try:
            yield
        finally:
            with suppress(DatabaseError):
                cursor.execute("ROLLBACK")
