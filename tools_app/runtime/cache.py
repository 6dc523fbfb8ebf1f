"""Actors and toolboxes, kept in memory for as long as their organization's revision stands."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, Generic, TypeVar

from oktivo.accounts.access import Actor
from oktivo.accounts.authentication import authenticate
from oktivo.accounts.models import Organization
from oktivo.core.errors import NotFound
from oktivo.db.fast_reads import Lookup, select_by_id
from tools_app.runtime.toolbox import Toolbox, load_toolbox

T = TypeVar("T")
Query = Callable[..., Coroutine[Any, Any, Any]]

_KEPT = 2048


class _Cache(Generic[T]):
    """Bounded, and loading each entry once however many ask for it."""

    def __init__(self, query: Query, load: Callable[..., T]) -> None:
        self._query, self._load = query, load
        self._entries: OrderedDict[tuple[Any, ...], tuple[object, asyncio.Task[T]]] = OrderedDict()

    async def get(self, key: tuple[Any, ...], stamp: object) -> T:
        entry = self._entries.get(key)
        if entry and entry[0] == stamp:
            self._entries.move_to_end(key)
        else:
            # The stamp was read first, so what is loaded is at least as new as it says.
            entry = self._entries[key] = (stamp, asyncio.create_task(self._reload(key, entry)))
            if len(self._entries) > _KEPT:
                self._entries.popitem(last=False)
        try:
            return entry[1].result() if entry[1].done() else await asyncio.shield(entry[1])
        except Exception:
            self._entries.pop(key, None)
            raise

    async def _reload(self, key: tuple[Any, ...], stale: object) -> T:
        """Holds the stale entry meanwhile, so that unchanged tools aren't compiled again."""
        loaded: T = await self._query(self._load, *key)
        return loaded


class Catalog:
    def __init__(self, query: Query) -> None:
        self._query = query
        self.revisions = Lookup(partial(select_by_id, Organization, "revision"), missing=-1)
        self._organizations: dict[str, str] = {}
        self._actors = _Cache(query, authenticate)
        self._toolboxes = _Cache(query, load_toolbox)

    async def admit(self, token: str) -> tuple[Actor, int]:
        """The token's actor as of now, and its organization's revision."""
        if (organization_id := self._organizations.get(token)) is None:
            organization_id = (await self._query(authenticate, token)).organization_id
            if len(self._organizations) >= _KEPT:
                del self._organizations[next(iter(self._organizations))]
            self._organizations[token] = organization_id
        revision = await self.revisions.read(organization_id)
        actor = await self._actors.get((token,), revision)
        if actor.expires_at is not None and actor.expires_at <= time.time():
            actor = await self._query(authenticate, token)
        return actor, revision

    async def toolbox(
        self, actor: Actor, agent_id: str, version: int | None = None, revision: int | None = None
    ) -> Toolbox:
        """`revision` saves reading it again when `admit` has just done so."""
        if revision is None:
            revision = await self.revisions.read(actor.organization_id)
        toolbox = await self._toolboxes.get((actor.organization_id, agent_id, None), revision)
        if not actor.sees_agent(toolbox.organization_id, toolbox.customer_id, toolbox.agent_id):
            raise NotFound("Agent not found")
        if version is None:
            return toolbox
        return await self._toolboxes.get((actor.organization_id, agent_id, version), revision)
