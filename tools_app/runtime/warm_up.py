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
from oktivo.core.auth import Auth
from oktivo.core.bounded_cache import BoundedCache
from oktivo.core.errors import Refusal
from oktivo.db.threads import Query
from oktivo.outbound.sender import Sender
from tools_app.runtime.toolbox import Toolbox

# Few callers say when a conversation is over, so it is taken to be after this long a silence.
_CONVERSATION_SECONDS = 300
# A busy agent's lists and calls cost only a look at the clock.
_REFRESH_SECONDS = 10
_TOKEN_FETCHES_PER_ORGANIZATION = 4

Spawn = Callable[[Coroutine[Any, Any, None]], object]


class WarmUp:
    def __init__(self, sender: Sender, tokens: TokenSource, query: Query, spawn: Spawn) -> None:
        self._sender, self._tokens, self._query, self._spawn = sender, tokens, query, spawn
        self._refresh_at: WeakKeyDictionary[Toolbox, float] = WeakKeyDictionary()
        # By agent, since an edit in mid-conversation makes a new toolbox.
        self._warm_until = BoundedCache[str, float](4096)
        self._fetches = BoundedCache[str, asyncio.Semaphore](4096)

    def begin(self, toolbox: Toolbox) -> None:
        """For a conversation's start, or a list of tools. It returns at once."""
        now = time.monotonic()
        if now < self._refresh_at.get(toolbox, 0):
            return
        self._refresh_at[toolbox] = now + _REFRESH_SECONDS
        self._warm_until.put(toolbox.agent_id, until := now + _CONVERSATION_SECONDS)
        owner, agent = toolbox.organization_id, toolbox.agent
        tools = [
            tool
            for name, tool in toolbox.all_tools.items()
            if (name in toolbox.tools or (agent.allow_tool_use and name in agent.on_start))
            and tool.wire_spec.sends
            and not tool.fault
        ]
        for url in dict.fromkeys(tool.wire_spec.base_url for tool in tools):
            self._sender.warm(url, owner, until)
        if agent.model:
            warm_model(agent.model, owner, until)
            self._spawn(self._fetch_model_token(toolbox))
        for tool in tools:
            if self._lacks_token(tool.auth):
                self._spawn(self._fetch_token(owner, tool.auth))

    def prolong(self, toolbox: Toolbox) -> None:
        """For a call, which shows that the conversation goes on."""
        if (until := self._warm_until.get(toolbox.agent_id)) and time.monotonic() < until:
            self.begin(toolbox)

    def _lacks_token(self, auth: Auth) -> bool:
        return (
            auth.uses_tokens
            and all(map(address_policy().may_warm, auth.urls.values()))
            and self._tokens.needs_prefetch(auth)
        )

    async def _fetch_token(self, owner: str, auth: Auth) -> None:
        if (fetches := self._fetches.get(owner)) is None:
            self._fetches.put(owner, fetches := asyncio.Semaphore(_TOKEN_FETCHES_PER_ORGANIZATION))
        give_up_at = time.monotonic() + _REFRESH_SECONDS
        async with fetches:
            # After a long wait, the credential may have been replaced or deleted.
            if time.monotonic() < give_up_at:
                await self._tokens.prefetch(auth)

    async def _fetch_model_token(self, toolbox: Toolbox) -> None:
        model, owner = toolbox.agent.model, toolbox.organization_id
        if model and model.connection_id:
            # The chat reports a connection that it can't use.
            with suppress(Refusal):
                credential = await self._query(open_credential, model, owner, toolbox.customer_id)
                if self._lacks_token(credential.auth):
                    await self._fetch_token(owner, credential.auth)
