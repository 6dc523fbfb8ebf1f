"""Decides in the database which of several identical writes is the one that is sent.

These functions run in the writer, a batch at a time, under each conversation's lock.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from django.db.models import QuerySet
from django.utils import timezone

from logs_app.entries import save_logs
from logs_app.models import CallLog
from oktivo.connections.encryption import digest
from oktivo.db.bulk import upsert
from tools_app.models import Claim
from tools_app.models.claim import CLAIM_LIFETIME
from tools_app.runtime.answers import open_call
from tools_app.runtime.limiting import Limit, limit_key_of, refund, spend_limits
from tools_app.runtime.repeats import History, read_history
from tools_app.runtime.settling import expire_holds_among, update_repeats

_TABLE = Claim._meta.db_table


@dataclass(frozen=True, slots=True)
class ClaimRequest:
    claim: Claim
    # Committed with the claim. None for a call that can't run, and only asks if it is a resend.
    log: CallLog | None
    limit: Limit | None = None
    # False when `repeatWindowMs` is 0: then only an unknown write stands in its way.
    joins: bool = True
    is_idempotent: bool = False
    fingerprint: str = ""
    # Whether its call id may also be that of other calls.
    shares_id: bool = False

    @property
    def call_keys(self) -> tuple[str, ...]:
        """Its id's own key, and the one that it takes if another call has that."""
        claim = self.claim
        if not self.shares_id:
            return (claim.call_key,)
        return claim.call_key, digest(claim.call_key, claim.tool_name, claim.arguments_key)


@dataclass(frozen=True, slots=True)
class ClaimResult:
    kind: Literal["granted", "resend", "repeat", "questioned", "mismatch", "over_limit", "unseen"]
    # The call's own if it is granted, or else the one that answers for it.
    claim: Claim
    # Of the same write's last success, if there was one.
    history: History | None = None


class Swap(NamedTuple):
    seen: Claim
    wanted: Claim
    row: CallLog


def live_claims() -> QuerySet[Claim]:
    return Claim.unscoped.filter(created_at__gt=timezone.now() - CLAIM_LIFETIME)


def load_claim(claim_id: str) -> Claim | None:
    return live_claims().filter(id=claim_id).first()


def judge_bids(bids: Sequence[ClaimRequest]) -> list[ClaimResult]:
    ledger = _Ledger(bids)
    verdicts = [ledger.judge(bid) for bid in bids]
    ledger.save()
    return verdicts


def withdraw_verdicts(verdicts: Sequence[ClaimResult]) -> None:
    """Undoes those that may have been committed, though their calls were told that they weren't."""
    for verdict in verdicts:
        claim, history = verdict.claim, verdict.history
        stored = Claim.unscoped.filter(id=claim.id)
        if verdict.kind == "questioned" and history:
            stored.filter(questioned_at=history.now).update(questioned_at=None)
        elif verdict.kind == "granted" and stored.filter(state="running").delete()[0]:
            refund(limit_key_of(claim))
            CallLog.unscoped.filter(id=claim.id).delete()
            if history:
                _set_question(history.first, history.first.questioned_at)


def swap_claims(swaps: Sequence[Swap]) -> list[bool]:
    """Replaces each claim and its log row, unless someone else has moved it on meanwhile."""
    verdicts = []
    for seen, wanted, row in swaps:
        same = Claim.unscoped.filter(id=seen.id, state=seen.state, ends_at=seen.ends_at)
        # An erasure leaves the state as it was, and takes the call.
        verdicts.append(bool(same.filter(sealed_call__gt="").update(state=wanted.state)))
        if verdicts[-1]:
            upsert([wanted])
            if (seen.state, wanted.state) == ("held", "failed"):
                refund(limit_key_of(seen))
            save_logs([row])
            update_repeats(wanted, row.outcome, row.error)
    return verdicts


class _Ledger:
    """The stored claims that a batch touches, with the batch's own added as it goes."""

    def __init__(self, bids: Sequence[ClaimRequest]) -> None:
        self._now = timezone.now()
        self._by_id: dict[str, Claim] = {}
        self._by_call: dict[str, Claim] = {}
        self._by_intent: dict[str | None, list[Claim]] = {}
        self._new: list[Claim] = []
        self._logs: list[CallLog] = []
        self._closed: set[str] = set()
        calls = [key for bid in bids for key in bid.call_keys]
        intents = [bid.claim.intent for bid in bids]
        by_id = [bid.claim.intent_by_id for bid in bids]
        # Raw, because building this queryset would cost more than running it.
        query = (
            f"SELECT * FROM {_TABLE} WHERE call_key IN ({_marks(calls)})"
            f" OR intent IN ({_marks(intents)}) OR next_intent IN ({_marks(intents)})"
            f" OR (intent_by_id IN ({_marks(by_id)}) AND intent IS NOT NULL)"
        )
        for claim in Claim.unscoped.raw(query, [*calls, *intents, *intents, *by_id]):
            if claim.created_at > self._now - CLAIM_LIFETIME:
                self._remember(claim)
            else:
                claim.delete()

    def judge(self, bid: ClaimRequest) -> ClaimResult:
        # A copy, since the writer may run a bid again.
        claim, free_keys = copy(bid.claim), []
        for key in bid.call_keys:
            earlier = self._by_call.get(key)
            original = earlier and self._original(earlier)
            if earlier is None or original is None:
                free_keys.append(key)
            # A tool that has gone can't say how its arguments read.
            elif earlier.tool_name == claim.tool_name and (
                claim.arguments_key in ("", earlier.arguments_key)
            ):
                return ClaimResult("resend", original)
        if not free_keys:
            return ClaimResult("mismatch", claim)
        claim.call_key = free_keys[0]
        if bid.log is None:
            return ClaimResult("unseen", claim)
        twins = self._twins(bid)
        if unsettled := next((twin for twin in twins if self._is_in_the_way(twin, bid)), None):
            return self._join(claim, unsettled)
        history = self._last_success(twins, bid)
        if history and history.is_already_done:
            return self._join(claim, history.first)
        if history and not (bid.is_idempotent or history.is_question_answered):
            _set_question(history.first, history.now)
            history.first.questioned_at = history.now
            return ClaimResult("questioned", history.first, history)
        if bid.limit and not _spend(bid.limit, claim):
            return ClaimResult("over_limit", claim)
        self._grant(claim, twins, history)
        self._logs.append(bid.log)
        return ClaimResult("granted", claim, history)

    def save(self) -> None:
        if self._closed:
            Claim.unscoped.filter(id__in=self._closed).update(intent=None, next_intent=None)
        upsert(self._new)
        save_logs(self._logs)

    def _twins(self, bid: ClaimRequest) -> list[Claim]:
        """The earlier writes with the same intention. There are few, as old ones are closed."""
        claim = bid.claim
        keys = filter(None, (claim.intent, claim.intent_by_id))
        found = dict.fromkeys(twin for key in keys for twin in self._by_intent.get(key, ()))
        return [twin for twin in found if len({twin.user_key, claim.user_key} - {""}) < 2]

    def _is_in_the_way(self, twin: Claim, bid: ClaimRequest) -> bool:
        state = twin.state_at(self._now)
        if state == "held":
            # A hold from before an edit can no longer be approved.
            return bid.joins and open_call(twin)[1] == bid.fingerprint
        return state == "unknown" or (state == "running" and bid.joins)

    def _last_success(self, twins: list[Claim], bid: ClaimRequest) -> History | None:
        succeeded = [twin for twin in twins if twin.state == "succeeded" and bid.joins]
        return read_history(max(succeeded, key=lambda twin: twin.ends_at)) if succeeded else None

    def _grant(self, claim: Claim, twins: list[Claim], history: History | None) -> None:
        for twin in twins:
            # It stands until the new write has succeeded, but one answer sends only one.
            if history and twin is history.first:
                if twin.questioned_at:
                    _set_question(twin, None)
            elif twin.state in ("succeeded", "failed") and twin.id not in self._closed:
                self._closed.add(twin.id)
                if twin.state == "failed" and twin.intent:
                    claim.inherited_key = twin.idempotency_key
        self._add(claim)

    def _join(self, claim: Claim, twin: Claim) -> ClaimResult:
        claim.state, claim.repeat_of, claim.created_at = "repeat", twin.id, twin.created_at
        # Only its call id finds it, so repeats don't slow the search for other writes.
        claim.intent, claim.conversation_key, claim.sealed_call = None, None, ""
        self._add(claim)
        return ClaimResult("repeat", twin)

    def _original(self, claim: Claim) -> Claim | None:
        """None for the repeat of a write that was withdrawn, which then goes too."""
        if claim.repeat_of is None:
            return claim
        original = self._by_id.get(claim.repeat_of) or load_claim(claim.repeat_of)
        if original is None:
            Claim.unscoped.filter(id=claim.id).delete()
        return original

    def _add(self, claim: Claim) -> None:
        self._new.append(claim)
        self._remember(claim)

    def _remember(self, claim: Claim) -> None:
        self._by_id[claim.id] = self._by_call[claim.call_key] = claim
        for intent in {claim.intent, claim.next_intent, claim.intent and claim.intent_by_id}:
            self._by_intent.setdefault(intent, []).append(claim)


def _spend(limit: Limit, claim: Claim) -> bool:
    if spend_limits([limit])[0]:
        return True
    # A hold that has expired counts until it is swept.
    own = Claim.unscoped.filter(conversation_key=claim.conversation_key, tool_name=claim.tool_name)
    return bool(expire_holds_among(own)) and spend_limits([limit])[0]


def _set_question(claim: Claim, questioned_at: datetime | None) -> None:
    Claim.unscoped.filter(id=claim.id).update(questioned_at=questioned_at)


def _marks(values: Sequence[object]) -> str:
    return ",".join(["%s"] * len(values))
