"""Decompresses a reply. aiohttp would too, but it takes a cut gzip stream for a whole one."""

import zlib

from aiohttp import ClientPayloadError

ACCEPTED = "gzip, deflate"
_PIECE_BYTES = 256 * 1024
# Limits gzip members: empty ones would cost time without ever reaching the size limit.
_MOST_STREAMS = 1024
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class Inflater:
    """Raises `ClientPayloadError` for a body that is cut, damaged or in another encoding."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._stream: zlib._Decompress | None = None
        self._packed = b""
        self._streams = 0

    def feed(self, packed: bytes) -> None:
        """Takes the next part of the body, or nothing at its end."""
        if not packed and self._stream and not self._stream.eof:
            raise ClientPayloadError
        self._packed = packed

    def read(self) -> bytes:
        """The next piece, or nothing when all that was fed is used up."""
        while True:
            if self._stream is None or self._stream.eof:
                # Several streams may follow one another, and padding may follow the last.
                self._packed = self._packed.lstrip(b"\0\r\n") if self._stream else self._packed
                if not self._packed:
                    return b""
                self._streams += 1
                if self._streams > _MOST_STREAMS:
                    raise ClientPayloadError
                self._stream = zlib.decompressobj(self._window_bits())
            try:
                piece = self._stream.decompress(self._packed, _PIECE_BYTES)
            except zlib.error:
                raise ClientPayloadError from None
            stream = self._stream
            self._packed = stream.unused_data if stream.eof else stream.unconsumed_tail
            if piece or not stream.eof:
                return piece

    def _window_bits(self) -> int:
        # Some servers leave zlib's header off a deflate body.
        is_bare = self._encoding == "deflate" and self._packed[0] & 0x0F != zlib.DEFLATED
        return -zlib.MAX_WBITS if is_bare else _GZIP_OR_ZLIB
