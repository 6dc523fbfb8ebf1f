"""Decides in the database which of several identical writes is the one that is sent.

These functions run in the writer, a batch at a time, under each conversation's lock.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from django.db.models import QuerySet
from django.utils import timezone

from logs_app.entries import save_logs
from logs_app.models import CallLog
from oktivo.bulk import new_row, upsert
from oktivo.keyed import fetch, select_by_id
from tools_app.models import CallCount, Claim
from tools_app.models.claim import CLAIM_LIFETIME
from tools_app.runtime.answers import open_call

_TABLE = Claim._meta.db_table


@dataclass(frozen=True, slots=True)
class Limit:
    """`maxCallsPerConversation`, for one call."""

    key: str
    most: int
    # False when the breaker is about to turn the call away.
    counts: bool


@dataclass(frozen=True, slots=True)
class Bid:
    claim: Claim
    # Committed with the claim. None for a call that can't run, and only asks if it is a resend.
    log: CallLog | None
    limit: Limit | None = None
    # False when `repeatWindowMs` is 0: then only an unknown write stands in its way.
    joins: bool = True
    fingerprint: str = ""


@dataclass(frozen=True, slots=True)
class Verdict:
    kind: Literal["granted", "resend", "repeat", "mismatch", "over_limit", "unseen"]
    claim: Claim


def live_claims() -> QuerySet[Claim]:
    return Claim.unscoped.filter(created_at__gt=timezone.now() - CLAIM_LIFETIME)


def load_claim(claim_id: str) -> Claim | None:
    return live_claims().filter(id=claim_id).first()


def reload_claim(claim: Claim) -> Claim:
    return load_claim(claim.id) or claim


def judge_bids(bids: Sequence[Bid]) -> list[Verdict]:
    ledger = _Ledger(bids)
    verdicts = [ledger.judge(bid) for bid in bids]
    ledger.save()
    return verdicts


def spend_limits(limits: Sequence[Limit]) -> list[bool]:
    """For each, whether the call is within its limit."""
    counts = fetch(select_by_id(CallCount, "count", {limit.key for limit in limits}))
    verdicts, spent, now = [], [], timezone.now()
    for limit in limits:
        count = counts.get(limit.key, 0)
        verdicts.append(count < limit.most)
        if verdicts[-1] and limit.counts:
            counts[limit.key] = count + 1
            spent.append(new_row(CallCount, id=limit.key, created_at=now, count=count + 1))
    upsert(spent, ("count",))
    return verdicts


def swap_claims(swaps: Sequence[tuple[Claim, Claim, CallLog]]) -> list[bool]:
    """Replaces each claim and its log row, unless someone else has moved it on meanwhile."""
    verdicts = []
    for seen, wanted, log in swaps:
        same = Claim.unscoped.filter(id=seen.id, state=seen.state, ends_at=seen.ends_at)
        verdicts.append(bool(same.update(state=wanted.state)))
        if verdicts[-1]:
            upsert([wanted])
            save_logs([log])
    return verdicts


class _Ledger:
    """The stored claims that a batch touches, with the batch's own added as it goes."""

    def __init__(self, bids: Sequence[Bid]) -> None:
        self._now = timezone.now()
        self._by_id: dict[str, Claim] = {}
        self._by_call: dict[str, Claim] = {}
        self._by_intent: dict[str | None, list[Claim]] = {}
        self._new: list[Claim] = []
        self._logs: list[CallLog] = []
        self._closed: list[str] = []
        # Raw, because building this queryset would cost more than running it.
        marks = ",".join(["%s"] * len(bids))
        query = (
            f"SELECT * FROM {_TABLE} WHERE call_key IN ({marks})"
            f" OR intent IN ({marks}) OR next_intent IN ({marks})"
        )
        keys = [bid.claim.call_key for bid in bids] + [bid.claim.intent for bid in bids] * 2
        for claim in Claim.unscoped.raw(query, keys):
            if claim.created_at > self._now - CLAIM_LIFETIME:
                self._remember(claim)
            else:
                claim.delete()

    def judge(self, bid: Bid) -> Verdict:
        claim = bid.claim
        if earlier := self._by_call.get(claim.call_key):
            # A tool that has gone can't say how its arguments read.
            same_arguments = claim.arguments_key in ("", earlier.arguments_key)
            if earlier.tool_name != claim.tool_name or not same_arguments:
                return Verdict("mismatch", earlier)
            return Verdict("resend", self._original(earlier))
        if bid.log is None:
            return Verdict("unseen", claim)
        if twin := self._twin(bid):
            claim.state, claim.repeat_of, claim.created_at = "repeat", twin.id, twin.created_at
            claim.intent, claim.sealed_call = None, ""
            self._add(claim)
            return Verdict("repeat", twin)
        if bid.limit and not spend_limits([bid.limit])[0]:
            return Verdict("over_limit", claim)
        self._add(claim)
        self._logs.append(bid.log)
        return Verdict("granted", claim)

    def save(self) -> None:
        if self._closed:
            Claim.unscoped.filter(id__in=self._closed).update(intent=None, next_intent=None)
        upsert(self._new)
        save_logs(self._logs)

    def _twin(self, bid: Bid) -> Claim | None:
        """The earlier write with the same intention that still answers for it."""
        for earlier in self._by_intent.get(bid.claim.intent, ()) if bid.claim.intent else ():
            if len({earlier.user_key, bid.claim.user_key} - {""}) > 1:
                continue
            state = earlier.state_at(self._now)
            # A hold from before an edit can no longer be approved.
            if state == "held" and open_call(earlier)[1] != bid.fingerprint:
                state = "expired"
            if state == "unknown":
                return earlier
            if state in ("running", "held"):
                if bid.joins:
                    return earlier
            elif state == "succeeded" and bid.joins and _is_window_open(earlier, self._now):
                return earlier
            else:
                self._closed.append(earlier.id)
        return None

    def _original(self, claim: Claim) -> Claim:
        if claim.repeat_of is None:
            return claim
        return self._by_id.get(claim.repeat_of) or Claim.unscoped.get(id=claim.repeat_of)

    def _add(self, claim: Claim) -> None:
        self._new.append(claim)
        self._remember(claim)

    def _remember(self, claim: Claim) -> None:
        self._by_id[claim.id] = self._by_call[claim.call_key] = claim
        for intent in {claim.intent, claim.next_intent}:
            self._by_intent.setdefault(intent, []).append(claim)


def _is_window_open(claim: Claim, now: datetime) -> bool:
    if now >= claim.ends_at + timedelta(milliseconds=claim.window_ms):
        return False
    # Book, cancel, book: what another write has since changed may really be wanted again.
    later = Claim.unscoped.filter(
        conversation_key=claim.conversation_key,
        origin_key=claim.origin_key,
        state="succeeded",
        started_at__gt=claim.started_at,
    )
    return not later.exclude(request_id=claim.request_id).exists()
