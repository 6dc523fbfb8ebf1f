"""What a route declares about itself. It is enforced, and it is the OpenAPI document's source."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from oktivo.accounts.access import Feature, Scope

API_ROOT = "/api/v1"


@dataclass(frozen=True, slots=True)
class Operation:
    summary: str
    scope: Scope | None = None
    feature: Feature | None = None
    # Who may ask: a key or token, an agent server with the internal secret, or anyone.
    caller: Literal["actor", "internal", "anyone"] = "actor"
    query: type[BaseModel] | None = None
    body: type[BaseModel] | None = None
    # Whether any of the body's fields may be left out.
    is_partial: bool = False
    # The type of `data` or, when `is_wrapped` is False, of the whole reply.
    reply: Any = None
    is_wrapped: bool = True
    is_paged: bool = False
    status: int = 200
    # Whether it answers a notification with an empty 202, as MCP does.
    takes_notifications: bool = False
    # Whether it can answer with server-sent events instead.
    can_stream: bool = False
