"""What a database's files or rows would give away, compressed logs included."""

import re
from contextlib import suppress

from zstandard import FRAME_HEADER, ZstdError

from logs_app.details import codec


def expand(stored):
    """The bytes, then the text of each compressed frame among them that lies in one piece."""
    texts = [stored]
    for frame in re.finditer(re.escape(FRAME_HEADER), stored):
        with suppress(ZstdError):
            rest = stored[frame.start() : frame.start() + 100_000]
            texts.append(codec.decompressor.decompressobj().decompress(rest))
    return b"\n".join(texts)


def rows_as_text(rows):
    values = [value for row in rows.values_list() for value in row]
    return str([expand(v).decode(errors="replace") if isinstance(v, bytes) else v for v in values])
