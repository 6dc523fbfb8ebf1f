"""Encryption at rest. The first key seals, and any of them opens."""

import hashlib
import json
from collections.abc import Iterator
from functools import cache

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import models
from pydantic_core import from_json

from oktivo.core.jsonvalue import Json, dump_json


class SealedField(models.TextField[str, str]):
    """Holds what `seal` returned, or nothing. Key checks and rotation find columns by this type."""


def seal(value: Json) -> str:
    return keyring().encrypt(dump_json(value)).decode()


def unseal(sealed: str) -> Json:
    return from_json(keyring().decrypt(sealed))


def digest(*parts: Json) -> str:
    """Tells equal values apart from others. Keyed, so that a short value can't be guessed back."""
    canonical = json.dumps(parts, sort_keys=True).encode()
    return hashlib.blake2b(canonical, key=_digest_key(), digest_size=16).hexdigest()


@cache
def keyring() -> MultiFernet:
    try:
        return MultiFernet([Fernet(key) for key in settings.ENCRYPTION_KEYS])
    except ValueError:
        raise ImproperlyConfigured(
            "OKTIVO_ENCRYPTION_KEYS must be comma-separated keys of 32 bytes in URL-safe base64"
        ) from None


def sealed_columns() -> Iterator[tuple[type[models.Model], str]]:
    for model in apps.get_models():
        for field in model._meta.concrete_fields:
            if isinstance(field, SealedField):
                yield model, field.name


def check_keys() -> None:
    """Refuses to go on with keys that can't open what is stored."""
    keyring()
    for model, column in sealed_columns():
        stored = model._default_manager.exclude(**{column: ""}).values_list(column, flat=True)
        try:
            for sealed in (*stored.order_by("pk")[:1], *stored.order_by("-pk")[:1]):
                unseal(sealed)
        except InvalidToken:
            raise ImproperlyConfigured(
                "The encryption keys can't open the stored secrets. Set OKTIVO_ENCRYPTION_KEYS to "
                f"the keys that they were saved with, or put encryption.keys back in "
                f"{settings.DATA_DIR}"
            ) from None


@cache
def _digest_key() -> bytes:
    return hashlib.sha256(f"oktivo.digest:{settings.SECRET_KEY}".encode()).digest()
