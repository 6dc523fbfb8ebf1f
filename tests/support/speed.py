"""Two costs that every process of a test run would pay, and that no test is about."""

import gc

from django.contrib.auth.hashers import PBKDF2PasswordHasher


def hash_passwords_cheaply():
    PBKDF2PasswordHasher.iterations = 1000


def collect_garbage_rarely():
    """By default, the collector walks all that is imported many times over."""
    gc.freeze()
    gc.set_threshold(20_000)
