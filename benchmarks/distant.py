"""An https endpoint on loopback that feels far away, behind a relay that delays every byte."""

import asyncio
import ssl
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from aiohttp import web

ROUND_TRIP_SECONDS, WORK_SECONDS, IDLE_SECONDS = 0.08, 0.05, 60
MARKER = "answered-from-afar"


@dataclass
class Host:
    url: str = ""
    dials: int = 0
    requests: int = 0


def make_certificate(folder: Path) -> Path:
    """A self-signed key and certificate for 127.0.0.1, in one file."""
    path = folder / "loopback.pem"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "
        "-subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1 -keyout - -out -"
    )
    path.write_bytes(subprocess.run(command.split(), capture_output=True, check=True).stdout)
    return path


@asynccontextmanager
async def run_host(certificate: Path) -> AsyncIterator[Host]:
    host = Host()

    async def answer(request: web.BaseRequest) -> web.Response:
        host.requests += 1
        await request.read()
        await asyncio.sleep(WORK_SECONDS)
        return web.json_response({"marker": MARKER})

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    endpoint = await asyncio.get_running_loop().create_server(
        web.Server(answer), "127.0.0.1", 0, ssl=context
    )
    relay = await asyncio.start_server(
        partial(_relay, host, endpoint.sockets[0].getsockname()[1]), "127.0.0.1", 0
    )
    host.url = f"https://127.0.0.1:{relay.sockets[0].getsockname()[1]}"
    try:
        yield host
    finally:
        relay.close()
        endpoint.close()


async def _relay(
    host: Host, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    host.dials += 1
    # TCP's own handshake, which loopback makes free.
    await asyncio.sleep(ROUND_TRIP_SECONDS)
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
    # Python 3.11 prints a traceback for each handler that is cancelled at the end.
    with suppress(asyncio.CancelledError):
        await asyncio.gather(_delay(reader, far_writer), _delay(far_reader, writer))


async def _delay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """It also ends an idle connection, whether or not that has carried a request."""
    later = partial(asyncio.get_running_loop().call_later, ROUND_TRIP_SECONDS / 2)
    with suppress(OSError):
        while data := await asyncio.wait_for(reader.read(65536), IDLE_SECONDS):
            later(_write, writer, data)
    later(writer.close)


def _write(writer: asyncio.StreamWriter, data: bytes) -> None:
    if not writer.is_closing():
        writer.write(data)
