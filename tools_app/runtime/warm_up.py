"""Connects to an agent's hosts and fetches its tokens before the model asks for a tool."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from agents_app.chat.model_client import open_credential, warm_model
from oktivo.connections.oauth import TokenSource
from oktivo.connections.targets import address_policy
from oktivo.core.agent import ModelChoice
from oktivo.core.auth import Auth
from oktivo.core.bounded_cache import BoundedCache
from oktivo.core.errors import Refusal
from oktivo.db.threads import Query
from oktivo.outbound.sender import Sender
from tools_app.runtime.toolbox import Catalog, CompiledTool, Toolbox

# Few callers say when a conversation is over, so it is taken to be after this long a silence.
_CONVERSATION_SECONDS = 300
# A busy agent's lists and calls cost only a look at the clock.
_REFRESH_SECONDS = 10
# A token that lasts a minute is due for nine seconds before it expires.
_TOKEN_CHECK_SECONDS = 5
_TOKEN_FETCHES_PER_ORGANIZATION = 4

Spawn = Callable[[Coroutine[Any, Any, None]], object]


class WarmUp:
    def __init__(
        self, sender: Sender, tokens: TokenSource, catalog: Catalog, query: Query, spawn: Spawn
    ) -> None:
        self._sender, self._tokens, self._catalog = sender, tokens, catalog
        self._query, self._spawn = query, spawn
        self._refresh_at: WeakKeyDictionary[Toolbox, float] = WeakKeyDictionary()
        # By agent, since an edit in mid-conversation makes a new toolbox.
        self._warm_until = BoundedCache[str, float](4096)
        self._token_checks: dict[tuple[str, int | None], asyncio.TimerHandle] = {}
        self._fetches = BoundedCache[str, asyncio.Semaphore](4096)

    def begin(self, toolbox: Toolbox) -> None:
        """For a conversation's start, or a list of tools. It returns at once."""
        now = time.monotonic()
        if now < self._refresh_at.get(toolbox, 0):
            return
        self._refresh_at[toolbox] = now + _REFRESH_SECONDS
        self._warm_until.put(toolbox.agent_id, until := now + _CONVERSATION_SECONDS)
        for url in dict.fromkeys(tool.wire_spec.base_url for tool in _tools_that_send(toolbox)):
            self._sender.warm(url, toolbox.organization_id, until)
        if model := toolbox.agent.model:
            warm_model(model, toolbox.organization_id, until)
        self._keep_tokens(toolbox)

    def prolong(self, toolbox: Toolbox) -> None:
        """For a call, which shows that the conversation goes on."""
        if self._is_warm(toolbox):
            self.begin(toolbox)

    def close(self) -> None:
        for check in self._token_checks.values():
            check.cancel()

    def _is_warm(self, toolbox: Toolbox) -> bool:
        until = self._warm_until.get(toolbox.agent_id)
        return until is not None and time.monotonic() < until

    def _keep_tokens(self, toolbox: Toolbox) -> None:
        if (model := toolbox.agent.model) and model.connection_id:
            self._spawn(self._keep_model_token(toolbox, model))
        for tool in _tools_that_send(toolbox):
            self._keep_token(toolbox, tool.auth)

    async def _keep_model_token(self, toolbox: Toolbox, model: ModelChoice) -> None:
        owner = toolbox.organization_id
        # The chat reports a connection that it can't use.
        with suppress(Refusal):
            credential = await self._query(open_credential, model, owner, toolbox.customer_id)
            self._keep_token(toolbox, credential.auth)

    def _keep_token(self, toolbox: Toolbox, auth: Auth) -> None:
        """Fetches it if it is due, and looks again soon, since it may expire between calls."""
        if not (auth.uses_tokens and all(map(address_policy().may_warm, auth.urls.values()))):
            return
        if self._tokens.needs_prefetch(auth):
            self._spawn(self._fetch_token(toolbox.organization_id, auth))
        if (key := (toolbox.agent_id, toolbox.version)) not in self._token_checks:
            self._token_checks[key] = asyncio.get_running_loop().call_later(
                _TOKEN_CHECK_SECONDS, lambda: self._spawn(self._check_tokens(toolbox))
            )

    async def _check_tokens(self, toolbox: Toolbox) -> None:
        del self._token_checks[toolbox.agent_id, toolbox.version]
        if self._is_warm(toolbox):
            # The agent or a credential may have been changed or deleted.
            with suppress(Refusal):
                self._keep_tokens(await self._catalog.reload(toolbox))

    async def _fetch_token(self, owner: str, auth: Auth) -> None:
        if (fetches := self._fetches.get(owner)) is None:
            self._fetches.put(owner, fetches := asyncio.Semaphore(_TOKEN_FETCHES_PER_ORGANIZATION))
        give_up_at = time.monotonic() + _REFRESH_SECONDS
        async with fetches:
            # After a long wait, the credential may have been replaced or deleted.
            if time.monotonic() < give_up_at:
                await self._tokens.prefetch(auth)


def _tools_that_send(toolbox: Toolbox) -> list[CompiledTool]:
    agent = toolbox.agent
    return [
        tool
        for name, tool in toolbox.all_tools.items()
        if (name in toolbox.tools or (agent.allow_tool_use and name in agent.on_start))
        and tool.wire_spec.sends
        and not tool.fault
    ]
