"""A loopback HTTP/1.1 server that records what it gets and answers as a test tells it to."""

import json as jsonlib
import socket
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler


@dataclass
class Received:
    method: str
    target: str
    headers: Message
    body: bytes
    # The same number for requests that shared a connection.
    connection: int

    def json(self):
        return jsonlib.loads(self.body)


@dataclass
class Answer:
    """With neither `json` nor `body`, the body is {"ok": true}. An iterator is sent in chunks."""

    json: object = None
    _: KW_ONLY
    status: int = 200
    body: bytes | str | Iterable[bytes | str] | None = None
    headers: dict[str, str] | None = None
    delay: float = 0
    drop: bool = False


class Endpoint:
    def __init__(self, *, ssl=None, idle_timeout=None, port=0):
        """`idle_timeout` closes a connection, unannounced, that long after each reply."""
        self.requests = []
        self.idle_timeout = idle_timeout
        self.stopped = threading.Event()
        self._ssl = ssl
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", port), backlog=512)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self.port = self._listener.getsockname()[1]
        self.url = f"{'https' if ssl else 'http'}://127.0.0.1:{self.port}"
        self.reply()

    def reply(self, json=None, **options):
        answer = Answer(json, **options)
        self.handler = lambda received: answer

    @property
    def dials(self):
        return len(self._sockets)

    def __enter__(self):
        self._acceptor.start()
        return self

    def __exit__(self, *_):
        if self.stopped.is_set():
            return
        self.stopped.set()
        socket.create_connection(("127.0.0.1", self.port)).close()  # Wakes the acceptor.
        self._acceptor.join()
        self._listener.close()
        for client in self._sockets:
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while True:
            client, _ = self._listener.accept()
            if self.stopped.is_set():
                client.close()
                return
            if self._ssl:
                client = self._ssl.wrap_socket(
                    client, server_side=True, do_handshake_on_connect=False
                )
            self._sockets.append(client)
            number = len(self._sockets)
            threading.Thread(target=self._serve, args=(client, number), daemon=True).start()

    def _serve(self, client, number):
        with client, suppress(OSError):
            _Handler(client, ("127.0.0.1", number), self)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        endpoint = self.server
        self.connection.settimeout(None)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        # `self.path` has had its leading slashes merged.
        target = self.requestline.split()[1]
        received = Received(self.command, target, self.headers, body, self.client_address[1])
        endpoint.requests.append(received)
        answer = endpoint.handler(received)
        if endpoint.stopped.wait(answer.delay) or answer.drop:
            self.close_connection = True
            return
        self.write(answer)
        if endpoint.idle_timeout == 0:
            self.close_connection = True
        else:
            self.connection.settimeout(endpoint.idle_timeout)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def write(self, answer):
        body, headers = answer.body, {}
        if answer.status in (204, 304):
            body = b""
        elif body is None:
            body = jsonlib.dumps({"ok": True} if answer.json is None else answer.json)
            headers["content-type"] = "application/json"
        whole = isinstance(body, bytes | str)
        if whole:
            headers["content-length"] = len(_as_bytes(body))
        else:
            headers["transfer-encoding"] = "chunked"
        headers |= {name.lower(): value for name, value in (answer.headers or {}).items()}
        self.send_response_only(answer.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if whole:
            self.wfile.write(_as_bytes(body))
            return
        for chunk in filter(None, map(_as_bytes, body)):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


def _as_bytes(text):
    return text.encode() if isinstance(text, str) else text
