"""Renews tokens between calls, so that the morning's first caller doesn't wait for one."""

import asyncio
from contextlib import suppress

from django.db.models import Q

from oktivo.connections.models import Connection
from oktivo.connections.token_store import list_due
from oktivo.core.auth import Auth
from oktivo.core.errors import Conflict
from tools_app.runtime import Runtime, run_sync

_AT_ONCE = 8


def renew_idle_tokens() -> int:
    is_in_use = (
        Q(is_private=False)
        | Q(tools__isnull=False, tools__deleted_at=None)
        | Q(mcp_servers__isnull=False)
    )
    due: dict[str, Auth] = {}
    for connection in Connection.unscoped.filter(is_in_use, token_key__in=list_due()).distinct():
        # A credential that a newer release saved is left to that release.
        with suppress(Conflict):
            due[connection.token_key] = connection.open().auth
    if due:
        run_sync(lambda runtime: _renew(runtime, list(due.values())))
    return len(due)


async def _renew(runtime: Runtime, due: list[Auth]) -> None:
    slots = asyncio.Semaphore(_AT_ONCE)

    async def renew(auth: Auth) -> None:
        async with slots:
            await runtime.tokens.renew_if_due(auth)

    await asyncio.gather(*map(renew, due))
