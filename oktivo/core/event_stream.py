"""Reads server-sent events, however the stream is cut into chunks."""

import re
from codecs import BOM_UTF8
from collections.abc import AsyncIterable, AsyncIterator

# HTTP clients' line readers also split at separators that JSON text may hold, such as U+2028.
_LINE_END = re.compile(rb"\r\n|\r|\n")


async def read_lines(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Each line without its ending, and then what is left if the last has none."""
    pieces: list[bytes] = []
    is_after_return, prefix = False, BOM_UTF8
    async for chunk in chunks:
        # A chunk may end in the middle of a CRLF.
        *ends, rest = _LINE_END.split(chunk.removeprefix(b"\n") if is_after_return else chunk)
        is_after_return = chunk.endswith(b"\r")
        for end in ends:
            yield b"".join([*pieces, end]).removeprefix(prefix)
            pieces, prefix = [], b""
        pieces.append(rest)
    if last := b"".join(pieces).removeprefix(prefix):
        yield last


def data_of(line: bytes) -> bytes | None:
    """The value of a `data:` line, or None for any other line."""
    return line[5:] if line.startswith(b"data:") else None


async def read_events(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """The data of each event, as valid UTF-8. An event that the stream cuts off is dropped."""
    parts: list[bytes] = []
    async for line in read_lines(chunks):
        if (data := data_of(line)) is not None:
            parts.append(data)
        elif parts and not line:
            yield b"\n".join(parts).decode(errors="replace").encode()
            parts = []
