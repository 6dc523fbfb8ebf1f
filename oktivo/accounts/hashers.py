"""Django's password hash, at a priority that lets live calls go first."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from django.contrib.auth.hashers import PBKDF2PasswordHasher

# On a core that is fully busy this still gets a quarter, so that people can sign in.
_NICENESS = 5

_one_at_a_time = threading.Lock()


class LowPriorityHasher(PBKDF2PasswordHasher):
    def encode(self, password: str, salt: str, iterations: int | None = None) -> str:
        # On a thread of its own, since a thread can't take its priority back.
        with _one_at_a_time, ThreadPoolExecutor(1, "oktivo-hash", _lower_priority) as thread:
            return thread.submit(super().encode, password, salt, iterations).result()


def _lower_priority() -> None:
    # Elsewhere this would lower the whole process.
    if sys.platform == "linux":
        os.nice(_NICENESS)
