"""How often Python's garbage collector runs."""

import gc

_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def collect_rarely() -> None:
    """By default it walks each module on import, and each call in flight, many times over."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
