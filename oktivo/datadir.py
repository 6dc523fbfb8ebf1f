"""The data directory: private to its owner, and home to the keys generated on first start."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from os import fsync
from pathlib import Path


def open_data_dir(location: str) -> Path:
    path = Path(location).expanduser().resolve()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A folder that the operator made, such as a volume, usually starts out readable by all.
    with suppress(PermissionError):
        path.chmod(0o700)
    return path


def read_or_generate(path: Path, generate: Callable[[], str]) -> str:
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(generate())
            draft.flush()
            fsync(draft.fileno())
            # Linking fails if the name is taken, so processes that start together agree.
            with suppress(FileExistsError):
                path.hardlink_to(draft.name)
    return path.read_text().strip()
