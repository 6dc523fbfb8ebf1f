"""One turn at a time may write a chat's history, whichever process it runs in."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from agents_app.chat.history import ChatHistory, read_history
from agents_app.models import Transcript
from oktivo.connections.encryption import decrypt, encrypt
from oktivo.core.errors import Conflict, Unavailable
from oktivo.core.ids import new_id
from oktivo.db.threads import Query

_LIFETIME = timedelta(seconds=20)
_LONGEST_WAIT_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Lease:
    query: Query
    key: str
    turn_id: str
    history: ChatHistory
    # Whether another turn was running when this one was asked for.
    has_waited: bool

    async def save(self, *, release: bool = False) -> None:
        if not await self.query(_write, self.key, self.turn_id, self.history, release):
            raise Conflict("The conversation was erased or taken over during this turn")

    async def release(self) -> None:
        """Leaves the history as it was last saved."""
        await self.query(_write, self.key, self.turn_id, None, True)

    async def keep_alive(self) -> None:
        while True:
            await asyncio.sleep(_LIFETIME.total_seconds() / 4)
            with suppress(Unavailable):
                await self.query(_write, self.key, self.turn_id, None, False)


async def take_lease(query: Query, key: str) -> Lease:
    turn_id, deadline, waits = new_id("trn"), time.monotonic() + _LONGEST_WAIT_SECONDS, 0
    while (history := await query(_take, key, turn_id)) is None:
        if time.monotonic() > deadline:
            raise Conflict("This conversation is still busy with another turn. Try again shortly")
        waits += 1
        await asyncio.sleep(min(0.02 * waits, 0.25))
    return Lease(query, key, turn_id, history, has_waited=waits > 0)


def _take(key: str, turn_id: str) -> ChatHistory | None:
    now = timezone.now()
    mine = {"turn_id": turn_id, "busy_until": now + _LIFETIME, "updated_at": now}
    row, is_new = Transcript.unscoped.defer("sealed_history").get_or_create(id=key, defaults=mine)
    if is_new:
        return ChatHistory()
    if row.turn_id and row.busy_until > now:
        return None
    as_seen = Transcript.unscoped.filter(id=key, turn_id=row.turn_id, busy_until=row.busy_until)
    if not as_seen.update(**mine):
        return None
    ciphertext = Transcript.unscoped.filter(id=key).values_list("sealed_history", flat=True).first()
    since = (now - settings.LOG_RETENTION).timestamp()
    return read_history(decrypt(ciphertext), since=since) if ciphertext else ChatHistory()


def _write(key: str, turn_id: str, history: ChatHistory | None, release: bool) -> bool:
    changes = {"busy_until": timezone.now() + _LIFETIME, "turn_id": "" if release else turn_id}
    if history:
        changes["sealed_history"] = encrypt(history)
    return bool(Transcript.unscoped.filter(id=key, turn_id=turn_id).update(**changes))
