"""The data directory: private to its owner, and home to the keys generated on first start."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from os import fsync
from pathlib import Path


def open_data_dir(location: str) -> Path:
    path = Path(location).expanduser().resolve()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A folder that the operator made, such as a volume, usually starts out readable by all.
    with suppress(OSError):
        path.chmod(0o700)
    return path


def read_or_generate(path: Path, generate: Callable[[], str]) -> str:
    if not path.exists():
        # Linking fails if the name is taken, so processes that start together agree.
        with temporary_file_beside(path) as draft, suppress(FileExistsError):
            _write(draft, generate())
            path.hardlink_to(draft)
    return path.read_text().strip()


def replace_text(path: Path, text: str) -> None:
    """Replaces a file atomically: a reader sees all of the old text or all of the new."""
    with temporary_file_beside(path) as draft:
        _write(draft, text)
        draft.replace(path)


@contextmanager
def temporary_file_beside(path: Path) -> Iterator[Path]:
    """An empty temporary file that only its owner can read, on the same disk as `path`."""
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as folder:
        draft = Path(folder) / path.name
        draft.touch(mode=0o600)
        yield draft


def _write(path: Path, text: str) -> None:
    with path.open("w") as file:
        file.write(text)
        file.flush()
        fsync(file.fileno())
