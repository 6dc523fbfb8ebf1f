"""The stored form of a call's arguments, request, response and result: JSON, compressed.

A result that is the response's body is left out. `repeatOf` stays as text, for the database to
find. A row from the previous release has all of its detail as text.
"""

import threading
from typing import TypedDict

from zstandard import DICT_TYPE_RAWCONTENT, ZstdCompressionDict, ZstdCompressor, ZstdDecompressor

from oktivo.core.jsonvalue import JsonObject, parse_stored
from oktivo.core.raw_json import draft_json

# Text that rows can refer to instead of holding it. Never change it: stored rows need every byte.
_COMMON_TEXT = ZstdCompressionDict(
    b'{"success":true,"data":[{"id":"","object":"list","type":"","name":"","title":"",'
    b'"description":"","first_name":"","last_name":"","firstName":"","lastName":"",'
    b'"email":"@gmail.com","phone":"+1","address":{"street":"","city":"","state":"",'
    b'"postal_code":"","country":"US"},"status":"active","confirmed","pending","cancelled",'
    b'"available":false,"amount":0,"price":"","currency":"USD","quantity":1,"total":0,"count":0,'
    b'"items":[{"customer_id":"","order_id":"","date":"","start":"","end":"","start_time":"",'
    b'"end_time":"","duration":30,"timezone":"America/","location":"","metadata":{},"tags":[],'
    b'"created_at":"T00:00:00Z","updated_at":":00.000Z","createdAt":"","updatedAt":null}],'
    b'"results":[{"value":"","message":"","code":"","has_more":false,"next":null}'
    b'"bodiesOmitted":true,"version":1,"traceparent":"00-"'
    b'"heard":{"error":"TOOL_","detail":"HTTP "alreadyDone":true,'
    b'"result":{"request":null,"response":null,"request":{"method":"POST","url":"http://'
    b'"Idempotency-Key":"","Content-Type":"application/json"},"body":"{\\"'
    b'{"arguments":{},"request":{"method":"GET","url":"https://api.","headers":{'
    b'"Accept":"application/json","Authorization":"Bearer [redacted]"},'
    b'"body":null},"response":{"status":200,"body":{"'
    b'}},"reason":"","attempts":[{"status":200,"error":null,"durationMs":1}],"notes":[]}',
    dict_type=DICT_TYPE_RAWCONTENT,
)

# A longer text gains nothing from it, and takes a sixth longer with it.
_LONGEST_WITH_COMMON_TEXT = 16_000


class DetailColumns(TypedDict):
    plain_detail: JsonObject
    packed_detail: bytes


DETAIL_COLUMNS = tuple(DetailColumns.__annotations__)


class _Codec(threading.local):
    """Zstandard's contexts are slow to make, and can't be shared between threads."""

    def __init__(self) -> None:
        self.compress_short = ZstdCompressor(level=1, dict_data=_COMMON_TEXT).compress
        self.compress_long = ZstdCompressor(level=1).compress
        self.decompressor = ZstdDecompressor(dict_data=_COMMON_TEXT)


codec = _Codec()


def pack_detail(detail: JsonObject) -> DetailColumns:
    packed, response = detail.copy(), detail.get("response")
    plain = {"repeatOf": packed.pop("repeatOf")} if "repeatOf" in packed else {}
    if response and response["body"] is detail["result"]:
        del packed["result"]
    text = draft_json(packed)
    compress = (
        codec.compress_long if len(text) > _LONGEST_WITH_COMMON_TEXT else codec.compress_short
    )
    return {"plain_detail": plain, "packed_detail": compress(text)}


def unpack_detail(plain: JsonObject, packed: bytes | memoryview | None) -> JsonObject:
    if packed is None:
        return plain
    detail: JsonObject = parse_stored(codec.decompressor.decompress(packed))
    if response := detail.get("response"):
        detail.setdefault("result", response["body"])
    return detail | plain


def read_detail_text(plain: str, packed: bytes | None) -> bytes:
    """Both columns as JSON text, to search without parsing."""
    return plain.encode() + (codec.decompressor.decompress(packed) if packed else b"")
