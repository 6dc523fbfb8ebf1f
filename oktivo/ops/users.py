from django.core.management import CommandError

from oktivo.accounts.models import User
from oktivo.accounts.selectors import find_user
from oktivo.ops.startup import prepare_database


def open_user(email: str) -> User:
    """Prepares the database, and finds the user whom a command is about."""
    prepare_database()
    if (user := find_user(email)) is None:
        raise CommandError(f"No user has the address {email}")
    return user
