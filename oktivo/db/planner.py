"""Steers the choice of an index."""

from django.db.models import BooleanField, Case, Q, When


def unindexed(condition: Q) -> Case:
    """The same condition, written so that the database can't use an index for it.

    SQLite has no statistics, and might scan a whole organization's index instead of one agent's.
    """
    return Case(When(condition, then=True), default=False, output_field=BooleanField())
