"""Downloads a document, under the address policy and with limits on time and size."""

from time import monotonic

from yarl import URL

from oktivo.connections.targets import check_target
from oktivo.core.errors import Invalid, TooLarge
from oktivo.core.http import PreparedRequest
from oktivo.core.importers.openapi.document import TOO_LARGE
from oktivo.core.limits import MAX_DOCUMENT_BYTES
from oktivo.outbound.sender import SendError
from tools_app.runtime import run_sync

_SECONDS_ALLOWED = 30
_ACCEPT = ("Accept", "application/json, application/yaml, */*;q=0.5")


def fetch_document(url: str) -> bytes:
    """Raises `Invalid` about `url`, or `TooLarge`. Call it outside any transaction."""
    check_target(url, "url")
    request = PreparedRequest("GET", str(URL(url).with_fragment(None)), (_ACCEPT,))
    deadline = monotonic() + _SECONDS_ALLOWED
    try:
        reply = run_sync(
            lambda runtime: runtime.sender.send(
                request,
                send_by=deadline,
                answer_by=deadline,
                resendable=True,
                max_bytes=MAX_DOCUMENT_BYTES,
            )
        )
    except SendError as error:
        if error.code == "response_too_large":
            raise TooLarge(TOO_LARGE, {"url": [TOO_LARGE]}) from None
        raise Invalid.about("url", error.detail) from None
    if reply.status in (401, 403):
        raise Invalid.about("url", "It needs a sign-in: download the document, and send the file")
    if 300 <= reply.status < 400:
        problem = "It redirects, and redirects aren't followed: enter the address that it leads to"
        raise Invalid.about("url", problem)
    if reply.status != 200:
        raise Invalid.about("url", f"It answered with HTTP {reply.status}")
    return reply.body
