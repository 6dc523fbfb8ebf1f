"""Encryption at rest. The first key encrypts, and any of the keys decrypts."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import models

from oktivo.config.datadir import read_or_generate
from oktivo.core.jsonvalue import Json, dump_json, parse_stored

_ROWS_CHECKED = 20
_CANONICAL = json.JSONEncoder(sort_keys=True, check_circular=False)

_last_read: tuple[object, tuple[str, ...]] | None = None
_digest_key: bytes | None = None


class SealedField(models.TextField[str, str]):
    """Holds the output of `encrypt`, or "". Key checks and rotation find columns by this type."""


def encrypt(value: Json) -> str:
    return encrypt_json(dump_json(value))


def encrypt_json(written: bytes) -> str:
    return keyring().encrypt(written).decode()


def decrypt(ciphertext: str) -> Json:
    return parse_stored(keyring().decrypt(ciphertext))


def digest(*parts: Json) -> str:
    """A hash for comparing values. It is keyed, so that a short value can't be guessed from it."""
    canonical = _CANONICAL.encode(parts).encode()
    return hashlib.blake2b(canonical, key=digest_key(), digest_size=16).hexdigest()


def digest_key() -> bytes:
    """The key stored in the database or, until that is loaded, one derived from the secret key."""
    return _digest_key or hashlib.sha256(f"oktivo.digest:{settings.SECRET_KEY}".encode()).digest()


def use_digest_key(key: bytes) -> None:
    global _digest_key
    _digest_key = key


def generate_key() -> str:
    return Fernet.generate_key().decode()


@cache
def key_file() -> Path:
    """Where the keys are, unless OKTIVO_ENCRYPTION_KEYS gives them."""
    return settings.DATA_DIR / "encryption.keys"


def keys() -> tuple[str, ...]:
    """The key file is read again whenever it changes, so a rotation needs no restart."""
    global _last_read
    if settings.ENCRYPTION_KEYS:
        return tuple(settings.ENCRYPTION_KEYS)
    try:
        status = key_file().stat()
        stamp = (status.st_ino, status.st_mtime_ns, status.st_size)
    except FileNotFoundError:
        # The file was lost while we run. Keep the keys in memory, and generate no new ones.
        if _last_read:
            return _last_read[1]
        stamp = None
    if not _last_read or _last_read[0] != stamp:
        text = read_or_generate(key_file(), generate_key)
        _last_read = (stamp, tuple(text.replace(",", " ").split()))
    return _last_read[1]


def keyring() -> MultiFernet:
    return _keyring_of(keys())


def encrypted_columns() -> Iterator[tuple[type[models.Model], str]]:
    for model in apps.get_models():
        for field in model._meta.concrete_fields:
            if isinstance(field, SealedField):
                yield model, field.name


def check_keys() -> None:
    """Raises `ImproperlyConfigured` if the keys can't decrypt what is stored."""
    samples: list[str] = []
    for model, column in encrypted_columns():
        stored = model._default_manager.exclude(**{column: ""}).values_list(column, flat=True)
        samples += [*stored.order_by("pk")[:_ROWS_CHECKED], *stored.order_by("-pk")[:_ROWS_CHECKED]]
    check_keys_open(samples)


def check_keys_open(samples: Sequence[str]) -> None:
    # Checked first, since generating a key would hide that one is missing.
    if samples and not settings.ENCRYPTION_KEYS and not key_file().exists():
        raise ImproperlyConfigured(
            f"The database holds secrets, but their encryption keys are missing. Put {key_file()} "
            "back, or set OKTIVO_ENCRYPTION_KEYS to the keys that they were saved with"
        )
    ring = keyring()
    try:
        for ciphertext in samples:
            ring.decrypt(ciphertext)
    except InvalidToken:
        raise ImproperlyConfigured(
            f"The encryption keys in {source_of_keys()} can't open the stored secrets. "
            "OKTIVO_ENCRYPTION_KEYS, or else the key file, must hold the keys that sealed them"
        ) from None


def source_of_keys() -> str:
    return "OKTIVO_ENCRYPTION_KEYS" if settings.ENCRYPTION_KEYS else str(key_file())


@lru_cache(maxsize=1)
def _keyring_of(texts: tuple[str, ...]) -> MultiFernet:
    try:
        return MultiFernet([Fernet(text) for text in texts])
    except ValueError:
        raise ImproperlyConfigured(
            f"{source_of_keys()} must hold comma-separated keys of 32 bytes in URL-safe base64. "
            "`oktivo rotate-keys --print-key` makes one"
        ) from None
