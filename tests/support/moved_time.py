"""`oktivo`, with `time.monotonic()` ahead by the offset in the file of its first argument."""

import mmap
import sys
import time
from pathlib import Path


def open_offset(path):
    """One float, in seconds, that both processes see."""
    with Path(path).open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("d")


if __name__ == "__main__":
    offset, monotonic = open_offset(sys.argv.pop(1)), time.monotonic
    time.monotonic = lambda: monotonic() + offset[0]
    # uvloop's timers run on a clock in C. Without it, uvicorn uses asyncio's loop.
    sys.modules["uvloop"] = None

    from oktivo.cli import main

    main()
