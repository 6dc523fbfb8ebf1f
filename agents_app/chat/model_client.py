"""Asks an agent's model, on an event loop of its own.

The SDKs import for seconds on first use, and spend milliseconds on every request. Neither may
hold up a live call.
"""

import asyncio
import atexit
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module

from agents_app.chat.history import HistoryEntry
from oktivo.connections.models import Connection
from oktivo.connections.selectors import check_fits
from oktivo.connections.targets import address_policy
from oktivo.core.agent import ModelChoice, Provider
from oktivo.core.auth import SECRET_NEEDED, Credential, authorize
from oktivo.core.errors import Invalid, Refusal
from oktivo.core.http import Header, PreparedRequest
from oktivo.core.origins import origin_of
from oktivo.core.spec import ToolSpec
from oktivo.outbound.sender import Sender

# For a server that wants no key, and for the SDKs, which given none would take the operator's.
NO_KEY = "no-key"

_KEY_HEADERS: dict[Provider, tuple[str, str]] = {
    "openai": ("Authorization", "Bearer "),
    "anthropic": ("x-api-key", ""),
    "gemini": ("x-goog-api-key", ""),
}


class ModelFailed(Refusal):
    status = 502


class PromptRefused(ModelFailed):
    """The provider would refuse the same request again: it is too long, say, or filtered."""


@dataclass(frozen=True, slots=True)
class Access:
    """A model's address and credentials."""

    provider: Provider
    url: str
    origins: frozenset[str]
    headers: tuple[Header, ...] = field(repr=False)
    query: str = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)


@dataclass(frozen=True, slots=True)
class Prompt:
    access: Access
    model_name: str
    temperature: float | None
    instructions: str
    is_streamed: bool


def open_credential(model: ModelChoice, organization_id: str, customer_id: str) -> Credential:
    own = Connection.unscoped.filter(organization_id=organization_id)
    field, origin = "model.connectionId", origin_of(model.url)
    if (connection := own.filter(id=model.connection_id).first()) is None:
        raise Invalid.about(field, "The connection with the model's key is gone: choose another")
    check_fits(connection, customer_id=customer_id, origin=origin, field=field)
    if (credential := connection.open()).auth.lacks_secret:
        raise Invalid.about(field, SECRET_NEEDED)
    return credential


def plan_access(model: ModelChoice, credential: Credential, access_token: str = "") -> Access:
    """The key goes where the provider wants it, and also wherever the connection says."""
    auth, (header, prefix) = credential.auth, _KEY_HEADERS[model.provider]
    keyed = PreparedRequest("POST", "", ((header, prefix + (auth.token or NO_KEY)),), None)
    is_plain_key = auth.type == "bearer" or auth.header_name == "X-API-Key"
    if not is_plain_key:
        keyed = authorize(keyed, auth, access_token=access_token)
    secrets = (*auth.secret_values(), access_token)
    query = keyed.url.removeprefix("?")
    return Access(model.provider, model.url, credential.origins, keyed.headers, query, secrets)


async def ask_model(
    prompt: Prompt,
    entries: Sequence[HistoryEntry],
    tools: Sequence[ToolSpec],
    on_text: Callable[[str], None],
) -> HistoryEntry:
    """Returns the model's next reply, and streams it to `on_text`. Raises `ModelFailed`."""
    here = asyncio.get_running_loop()

    async def ask() -> HistoryEntry:
        providers = await asyncio.to_thread(import_module, "agents_app.chat.providers")
        reply: HistoryEntry = await providers.request_reply(
            _sender(), prompt, entries, tools, lambda text: here.call_soon_threadsafe(on_text, text)
        )
        return reply

    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(ask(), _loop()))


def warm_model(model: ModelChoice, organization_id: str, until: float) -> None:
    if address_policy().may_warm(model.url):
        _loop().call_soon_threadsafe(lambda: _sender().warm(model.url, organization_id, until))


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="oktivo-models", daemon=True).start()
    return loop


@cache
def _sender() -> Sender:
    sender = Sender(address_policy())
    atexit.register(lambda: asyncio.run_coroutine_threadsafe(sender.close(), _loop()).result(5))
    return sender
