"""The transport of the tests' HTTP clients."""

import ssl
import threading
import weakref
from collections import defaultdict

import httpx

# Loading certificates takes longer than most tests, and this is http.
_NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Transport(httpx.BaseTransport):
    """A pool for each thread: a shared one can close a connection just as another takes it.

    It closes with its last reference, so a test can make a client and forget it.
    """

    def __init__(self):
        self._pools = defaultdict(lambda: httpx.HTTPTransport(verify=_NO_CERTIFICATES))
        weakref.finalize(self, _close, self._pools)

    def handle_request(self, request):
        return self._pools[threading.get_ident()].handle_request(request)

    def close(self):
        _close(self._pools)


def _close(pools):
    for pool in list(pools.values()):
        pool.close()
