"""Re-encrypts every stored secret with the first key, while the server runs.

It keeps no state: a value that the first key decrypts is done, so running it again resumes it.
"""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Literal

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.db import models

from oktivo.config.datadir import replace_text
from oktivo.connections.encryption import encrypted_columns, generate_key, key_file, keyring, keys
from oktivo.core.errors import Conflict
from oktivo.jobs.models import Job

Tally = Counter[Literal["resealed", "current", "unreadable"]]

# A running call or an open confirmation may hold a value encrypted this long ago.
SETTLING_MINUTES = 15
_BATCH = 200
# How every Fernet token begins, as a JSON string.
_ENCRYPTED_JSON = '"gAAAAA'


def add_generated_key() -> bool:
    """Puts a new key first in the key file, unless a rotation is already under way."""
    if len(keys()) > 1:
        return False
    replace_text(key_file(), "\n".join([generate_key(), *keys()]))
    return True


def check_settled() -> None:
    left = SETTLING_MINUTES - int(time.time() - key_file().stat().st_mtime) // 60
    if left > 0:
        raise Conflict(f"Calls under way may still need the old key. Try again in {left} min")


def retire_generated_keys() -> str:
    """Moves the old keys to a file, and returns it. Older backups can't be read without them."""
    first, *old = keys()
    retired = settings.DATA_DIR / "retired.keys"
    earlier = retired.read_text().split() if retired.exists() else []
    replace_text(retired, "\n".join([*old, *earlier]))
    replace_text(key_file(), first)
    return str(retired)


def reencrypt_all() -> Iterator[tuple[str, Tally]]:
    """Each column's name and tally, as it is finished."""
    places = [
        (model._default_manager.exclude(**{column: ""}), column)
        for model, column in encrypted_columns()
    ]
    for column in ("payload", "result"):
        places.append((Job.unscoped.filter(**{f"{column}__startswith": _ENCRYPTED_JSON}), column))
    for rows, column in places:
        yield f"{rows.model.__name__}.{column}", _reencrypt(rows, column)


def _reencrypt(rows: models.QuerySet[models.Model], column: str) -> Tally:
    tally = Tally()
    first, ring = Fernet(keys()[0]), keyring()
    # The first rows go last, so that `check_keys` notices a key dropped with the work half done.
    values = rows.order_by("-pk").values_list("pk", column)
    batch = list(values[:_BATCH])
    while batch:
        for pk, ciphertext in batch:
            if _opens(first, ciphertext):
                tally["current"] += 1
                continue
            try:
                rotated = ring.rotate(ciphertext).decode()
            except InvalidToken:
                tally["unreadable"] += 1
                continue
            # A value that was saved meanwhile has the first key already, and must stay.
            tally["resealed"] += rows.filter(pk=pk, **{column: ciphertext}).update(
                **{column: rotated}
            )
        batch = list(values.filter(pk__lt=batch[-1][0])[:_BATCH])
    return tally


def _opens(key: Fernet, ciphertext: str) -> bool:
    try:
        key.decrypt(ciphertext)
    except InvalidToken:
        return False
    return True
