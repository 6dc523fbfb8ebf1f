"""A request that is ready to send, and the reply to it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
Header = tuple[str, str]

HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
NOT_IN_HEADERS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class PreparedRequest(NamedTuple):
    method: Method
    # Already encoded.
    url: str
    headers: tuple[Header, ...] = ()
    body: bytes | None = None
    # Where the secrets in this request may go; None when it carries none.
    allowed_origins: frozenset[str] | None = None

    def __repr__(self) -> str:
        # The rest can carry a key, the URL's query too.
        return f"<PreparedRequest {self.method}>"


@dataclass(slots=True)
class Reply:
    status: int
    body: bytes = field(repr=False)
    content_type: str = ""
    retry_after: str = ""
    # Whether the body was longer than its `Content-Length`, and so was cut there.
    is_cut: bool = False
    # Looked up without regard to case.
    headers: Mapping[str, str] | None = field(default=None, repr=False, compare=False)
