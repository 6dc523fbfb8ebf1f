import asyncio

import pytest

from oktivo.core.event_stream import read_events, read_lines


def read(reader, stream, size):
    async def chunks():
        for start in range(0, len(stream), size):
            yield stream[start : start + size]

    async def collect():
        return [each async for each in reader(chunks())]

    return asyncio.run(collect())


@pytest.mark.parametrize("size", [1, 2, 1000])
@pytest.mark.parametrize(
    ("reader", "stream", "expected"),
    [
        (read_events, b"data:a\n\n: ping\n\nevent: x\ndata:b\n\n", [b"a", b"b"]),
        (read_events, b"data:a\r\ndata:b\r\n\r\ndata:c\r\r", [b"a\nb", b"c"]),
        (read_events, "\ufeffdata:\xe9\u2028\n\n".encode(), ["\xe9\u2028".encode()]),
        (read_events, b"data:\xff\n\n", ["\ufffd".encode()]),
        (read_events, b"data:a\n\ndata:cut off\n", [b"a"]),
        (read_lines, b"a\r\n\nno ending", [b"a", b"", b"no ending"]),
    ],
)
def test_a_stream_reads_the_same_however_it_is_cut(reader, stream, expected, size):
    assert read(reader, stream, size) == expected
