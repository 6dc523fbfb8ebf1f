"""Why a request got no reply. aiohttp's messages aren't used: they hold the URL and headers."""

import errno
import socket
import ssl
from typing import Literal

import aiohttp
from aiohttp.http import HttpProcessingError

from oktivo.outbound.addresses import Blocked

Code = Literal[
    "timeout", "connection_failed", "blocked_url", "response_too_large", "internal_error"
]
FAILURES = (aiohttp.ClientError, aiohttp.EofStream, HttpProcessingError, OSError, ValueError)
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


class SendError(Exception):
    def __init__(self, code: Code, detail: str, *, sent: bool, status: int | None = None) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        # Whether any byte of the request may have reached the endpoint.
        self.sent = sent
        self.status = status


def explain(error: Exception, *, sent: bool, status: int | None = None) -> SendError:
    if isinstance(error, Blocked):
        return SendError("blocked_url", str(error), sent=sent)
    if not sent and _is_our_shortage(error):
        detail = "Oktivo's server has run out of open files or memory, so nothing was sent"
        return SendError("internal_error", detail, sent=False)
    if isinstance(error, TimeoutError):
        detail = "didn't answer in time" if sent else "couldn't be reached in time"
        return SendError("timeout", f"The endpoint {detail}", sent=sent, status=status)
    return SendError("connection_failed", _describe(error), sent=sent, status=status)


def _is_our_shortage(error: Exception) -> bool:
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        # A resolver that can't open a socket says that the name doesn't exist.
        try:
            socket.socket().close()
        except OSError as cause:
            error = cause
    return isinstance(error, OSError) and error.errno in _SHORTAGES


def _describe(error: Exception) -> str:
    match error:
        case aiohttp.ClientConnectorCertificateError(
            certificate_error=ssl.SSLCertVerificationError(verify_message=reason)
        ):
            return f"The endpoint's TLS certificate isn't trusted: {reason.rstrip('.')}"
        case aiohttp.ClientSSLError():
            return "The TLS handshake with the endpoint failed"
        case aiohttp.ClientConnectorDNSError():
            return "The endpoint's host name couldn't be found"
        case aiohttp.ClientConnectorError(os_error=ConnectionRefusedError()):
            return "The endpoint refused the connection"
        case aiohttp.ClientConnectorError():
            return "The endpoint couldn't be reached"
        case HttpProcessingError():
            return "The endpoint's reply isn't valid HTTP"
        case aiohttp.ClientPayloadError():
            return "The endpoint's reply was cut short or couldn't be decoded"
        case aiohttp.InvalidURL():
            return "The URL's host isn't valid"
    return "The connection closed before the endpoint answered"
