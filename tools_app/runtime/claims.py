"""The database's side of one write per intention. `idempotency` has the overview.

A claim is the row that gives one call the right to be sent. It keeps the call and its answer,
encrypted, to run the call later or to answer a repeat. Claims are granted and swapped in the
batch writer, under each conversation's lock.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from django.db import transaction
from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from logs_app.alerts import raise_alert
from logs_app.entries import amend_log, save_logs
from logs_app.models import IN_CONVERSATION, NOT_SUCCEEDED, CallLog
from oktivo.connections.encryption import decrypt, digest, encrypt_json
from oktivo.core.ids import first_id_at
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.raw_json import draft_json
from oktivo.core.results import (
    AWAITING_APPROVAL,
    CallFailure,
    Ending,
    done_earlier,
    failed,
)
from oktivo.db.bulk import new_row, upsert
from oktivo.db.clock import database_now
from oktivo.db.fast_reads import Select, fetch_rows
from oktivo.db.planner import unindexed
from tools_app.models import Claim
from tools_app.models.claim import CLAIM_LIFETIME
from tools_app.runtime.limits import Limit, counted_calls, limit_keys_of, refund, spend_limits
from tools_app.runtime.log_entry import INTERRUPTED
from tools_app.runtime.read_backs import QUESTION_LIFETIME, ReadBack, settle_read_back
from tools_app.runtime.run import Run
from tools_app.runtime.stored_calls import open_call

_TABLE = Claim._meta.db_table

_TIME_TO_ASK_THE_CALLER = timedelta(seconds=5)
_WRITES_TOLD = 10

HELD = Ending("held", AWAITING_APPROVAL, "confirmation_required", "Waiting for approval")
INTERRUPTED_READ = failed(CallFailure("connection_failed", "No answer to this call was recorded"))
DECLINED = failed(CallFailure("declined", "The action was declined, and nothing was done."))
EXPIRED = failed(
    CallFailure("confirmation_expired", "The approval didn't come in time, and nothing was done.")
)

_ERASED = "The conversation has been erased, and this call's result with it."

_UNANSWERED = "Expired unanswered"
# A repeat's log id can sort before its write's, if it began first or on a slower clock.
_EARLIEST_REPEAT = timedelta(minutes=5)


class ClaimRequest(NamedTuple):
    claim: Claim
    # Committed with the claim. None when the call can't run, and only asks whether it is a resend.
    log: CallLog | None
    limit: Limit | None = None
    # False when `repeatWindowMs` is 0. Then only an identical write of unknown outcome stops it.
    joins: bool = True
    is_idempotent: bool = False
    fingerprint: str = ""
    # Whether its call id may also be that of other calls.
    shares_id: bool = False
    # Whether it is a hold that only staff can decide, so that they are alerted in its commit.
    alerts_staff: bool = False
    turn: int | None = None
    read_back: ReadBack | None = None
    # Whether it fails a rule, so that it is answered only if it is a resend or a repeat.
    is_refused: bool = False

    @property
    def call_keys(self) -> tuple[str, ...]:
        """The key of its call id, then a fallback key for when another call has that id."""
        claim = self.claim
        if not self.shares_id:
            return (claim.call_key,)
        return claim.call_key, digest(claim.call_key, claim.tool_name, claim.arguments_key)


@dataclass(frozen=True, slots=True)
class History:
    """A write that succeeded, and what its conversation has done since.

    A repeat gets the first result while that is surely what the model wants. Otherwise the model
    is questioned, and the write is sent once the caller has had the chance to answer.
    """

    first: Claim
    # The latest other writes, oldest first: each one's tool, and when it ended.
    writes_since: list[tuple[str, datetime]]
    now: datetime

    @property
    def is_already_done(self) -> bool:
        first = self.first
        if self.writes_since:
            return False
        if first.told_after_ms is None:
            return True
        window = timedelta(milliseconds=first.told_after_ms + first.window_ms)
        return self.now < first.ends_at + window

    @property
    def open_question_at(self) -> datetime | None:
        asked = self.first.questioned_at
        return asked if asked and self.now - asked <= QUESTION_LIFETIME else None

    def is_answered_by(self, turn: int | None) -> bool:
        """Whether the model was questioned, and can have asked the caller since."""
        asked, asked_turn = self.open_question_at, self.first.questioned_turn
        if asked is None:
            return False
        if turn is None or asked_turn is None:
            return self.now - asked >= _TIME_TO_ASK_THE_CALLER
        return turn > asked_turn

    def question(self) -> Ending:
        def age(moment: datetime) -> int:
            return max(0, round((self.now - moment).total_seconds()))

        since = [(name, age(ended)) for name, ended in self.writes_since]
        return done_earlier(current_ending(self.first)[0].result, age(self.first.ends_at), since)


class ClaimResult(NamedTuple):
    kind: Literal[
        "granted",
        "resend",
        "repeat",
        "questioned",
        "refused",
        "read_back",
        "mismatch",
        "over_limit",
        "unseen",
    ]
    # The call's own claim if it is granted. For a resend or a repeat, the earlier call's.
    claim: Claim
    # Set if an identical write has succeeded before.
    history: History | None = None


class Swap(NamedTuple):
    seen: Claim
    wanted: Claim
    row: CallLog


def live_claims() -> QuerySet[Claim]:
    return Claim.unscoped.filter(created_at__gt=timezone.now() - CLAIM_LIFETIME)


def is_write(claim: Claim) -> bool:
    """A slow read, or one that needs approval, has a claim too, but no origin."""
    return claim.origin_key != digest("")


def only_writes() -> Q:
    return ~Q(origin_key=digest(""))


def load_claim(claim_id: str) -> Claim | None:
    return live_claims().filter(id=claim_id).first()


def decide_claims(requests: Sequence[ClaimRequest]) -> list[ClaimResult]:
    """Decides for each call whether it is sent, and stores the claims that are granted."""
    batch = _ClaimBatch(requests)
    results = [batch.decide(request) for request in requests]
    batch.save()
    return results


class _ClaimBatch:
    """The stored claims that a batch touches, with the batch's own added as it goes."""

    def __init__(self, requests: Sequence[ClaimRequest]) -> None:
        self._now = timezone.now()
        self._by_id: dict[str, Claim] = {}
        self._by_call: dict[str, Claim] = {}
        self._by_intent: dict[str | None, list[Claim]] = {}
        self._new: list[Claim] = []
        self._logs: list[CallLog] = []
        self._closed: set[str] = set()
        calls = [key for request in requests for key in request.call_keys]
        intents = [request.claim.intent for request in requests]
        by_id = [request.claim.intent_by_id for request in requests]
        # Raw, because building this queryset would cost more than running it. Most find nothing.
        query = (
            f"SELECT id FROM {_TABLE} WHERE call_key IN ({_marks(calls)})"
            f" OR intent IN ({_marks(intents)}) OR next_intent IN ({_marks(intents)})"
            f" OR (intent_by_id IN ({_marks(by_id)}) AND intent IS NOT NULL)"
        )
        found = fetch_rows(Select(query, [*calls, *intents, *intents, *by_id]))
        for claim in Claim.unscoped.filter(id__in=[row[0] for row in found]) if found else ():
            if claim.created_at > self._now - CLAIM_LIFETIME:
                self._remember(claim)
            else:
                claim.delete()

    def decide(self, request: ClaimRequest) -> ClaimResult:
        # Work on a copy, since the writer may retry a batch.
        claim, free_keys = new_row(Claim, vars(request.claim).copy()), []
        # 1. A resend: this call id has been seen before.
        for key in request.call_keys:
            earlier = self._by_call.get(key)
            original = earlier and self._original(earlier)
            if earlier is None or original is None:
                free_keys.append(key)
            # A deleted tool can't normalise arguments, so its empty key matches any.
            elif earlier.tool_name == claim.tool_name and (
                claim.arguments_key in ("", earlier.arguments_key)
            ):
                return ClaimResult("resend", original)
        if not free_keys:
            return ClaimResult("mismatch", claim)
        claim.call_key = free_keys[0]
        if request.log is None:
            return ClaimResult("unseen", claim)
        # 2. A repeat: the same write under a new call id.
        matches = self._find_matches(request)
        if unsettled := next(
            (match for match in matches if self._is_in_the_way(match, request)), None
        ):
            return self._join(claim, unsettled)
        history = self._last_success(matches, request)
        if history and history.is_already_done:
            return self._join(claim, history.first)
        doubt = None if request.is_idempotent else history
        # A read-back asks about the earlier write too, so that the caller isn't asked twice.
        if doubt and not (request.read_back or doubt.is_answered_by(request.turn)):
            # Asking too soon doesn't restart the wait, or a hasty model would never get through.
            if not doubt.open_question_at:
                doubt.first.questioned_at, doubt.first.questioned_turn = doubt.now, request.turn
                _set_question(doubt.first, doubt.now)
            return ClaimResult("questioned", doubt.first, doubt)
        # 3. The call is new, so it must meet its rules, and it counts towards its limits.
        if request.is_refused:
            return ClaimResult("refused", claim)
        if request.limit and not _spend(request.limit, claim):
            return ClaimResult("over_limit", claim)
        # 4. The caller must have agreed to its read-back. Until then it isn't counted.
        if request.read_back and request.turn is not None:
            repeats = doubt.first.id if doubt else ""
            if not settle_read_back(claim, request.read_back, request.turn, repeats):
                refund(limit_keys_of(claim))
                return ClaimResult("read_back", claim, doubt)
        self._grant(claim, matches, history)
        self._logs.append(request.log)
        if request.alerts_staff:
            raise_alert("held", request.log)
        return ClaimResult("granted", claim, history)

    def save(self) -> None:
        if self._closed:
            Claim.unscoped.filter(id__in=self._closed).update(intent=None, next_intent=None)
        upsert(self._new)
        save_logs(self._logs)

    def _find_matches(self, request: ClaimRequest) -> list[Claim]:
        """The earlier writes with its intent and user. There are few, as old ones are closed."""
        claim = request.claim
        keys = filter(None, (claim.intent, claim.intent_by_id))
        found = dict.fromkeys(match for key in keys for match in self._by_intent.get(key, ()))
        return [match for match in found if len({match.user_key, claim.user_key} - {""}) < 2]

    def _is_in_the_way(self, match: Claim, request: ClaimRequest) -> bool:
        state = match.state_at(self._now)
        if state == "held":
            # A hold from before an edit can no longer be approved.
            return request.joins and open_call(match)[1] == request.fingerprint
        if state == "failed":
            # A model that asks after a background call must hear of its failure, not start it anew.
            return request.joins and bool(match.next_intent) and match.told_after_ms is None
        return (state == "unknown" and is_write(match)) or (state == "running" and request.joins)

    def _last_success(self, matches: list[Claim], request: ClaimRequest) -> History | None:
        succeeded = [match for match in matches if match.state == "succeeded" and request.joins]
        return read_history(max(succeeded, key=lambda match: match.ends_at)) if succeeded else None

    def _grant(self, claim: Claim, matches: list[Claim], history: History | None) -> None:
        for match in matches:
            # The last success stays open until this write succeeds. Clear its question, so
            # that one answer from the caller allows only one write.
            if history and match is history.first:
                if match.questioned_at:
                    _set_question(match, None)
            elif match.state in ("succeeded", "failed") and match.id not in self._closed:
                self._closed.add(match.id)
                if match.state == "failed" and match.intent:
                    claim.inherited_key = match.idempotency_key
        self._add(claim)

    def _join(self, claim: Claim, match: Claim) -> ClaimResult:
        """Records the call as a repeat of the earlier one."""
        claim.state, claim.repeat_of, claim.created_at = "repeat", match.id, match.created_at
        # Only its call id finds it, so repeats don't slow the search for other writes.
        claim.intent, claim.conversation_key, claim.sealed_call = None, None, ""
        self._add(claim)
        return ClaimResult("repeat", match)

    def _original(self, claim: Claim) -> Claim | None:
        """The claim that this one repeats, or itself. Deletes a repeat of a withdrawn claim."""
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


def read_history(first: Claim) -> History:
    later = Claim.unscoped.filter(
        conversation_key=first.conversation_key, ends_at__gt=first.ends_at, state="succeeded"
    )
    others = later.filter(only_writes()).exclude(request_id=first.request_id)
    latest = others.order_by("-ends_at").values_list("tool_name", "ends_at")[:_WRITES_TOLD]
    return History(first, list(latest)[::-1], database_now())


def start_window(claim: Claim) -> None:
    """Notes that the model is only now told how it ended. That starts a success's repeat window."""
    waited = max(database_now() - claim.ends_at, timedelta()) // timedelta(milliseconds=1)
    untold = Claim.unscoped.filter(
        id=claim.id, state__in=("succeeded", "failed"), told_after_ms=None
    )
    untold.update(told_after_ms=waited)


def _spend(limit: Limit, claim: Claim) -> bool:
    if spend_limits([limit])[0]:
        return True
    # An expired hold still counts until it is swept, so sweep and try again.
    same_tool = Q(tool_name=claim.tool_name) | Q(tool_id=claim.tool_id)
    counted = Q(same_tool, conversation_key=claim.conversation_key) | Q(id__in=counted_calls(limit))
    own = Claim.unscoped.filter(counted)
    return bool(expire_holds_among(own)) and spend_limits([limit])[0]


def _set_question(claim: Claim, questioned_at: datetime | None) -> None:
    stored = Claim.unscoped.filter(id=claim.id)
    stored.update(questioned_at=questioned_at, questioned_turn=claim.questioned_turn)


def _marks(values: Sequence[object]) -> str:
    return ",".join(["%s"] * len(values))


def withdraw_claims(results: Sequence[ClaimResult]) -> None:
    """Undoes claims whose commit is in doubt. Their calls were refused, and never sent."""
    for result in results:
        claim, history = result.claim, result.history
        stored = Claim.unscoped.filter(id=claim.id)
        if result.kind == "questioned" and history:
            stored.filter(questioned_at=history.now).update(questioned_at=None)
        elif result.kind == "read_back":
            # The model never got the line, so the next turn must not pass for an answer to it.
            stored.delete()
        elif result.kind == "granted" and stored.filter(state="running").delete()[0]:
            refund(limit_keys_of(claim))
            CallLog.unscoped.filter(id=claim.id).delete()
            if history:
                _set_question(history.first, history.first.questioned_at)


def swap_claims(swaps: Sequence[Swap]) -> list[bool]:
    """Replaces each claim and its log row, unless someone else has moved it on meanwhile."""
    results = []
    for seen, wanted, row in swaps:
        same = Claim.unscoped.filter(id=seen.id, state=seen.state, ends_at=seen.ends_at)
        # An erasure clears the stored call but may leave the state, so check both.
        results.append(bool(same.filter(sealed_call__gt="").update(state=wanted.state)))
        if results[-1]:
            upsert([wanted])
            if (seen.state, wanted.state) == ("held", "failed"):
                refund(limit_keys_of(seen))
            save_logs([row])
            update_repeats(wanted, row.outcome, row.error)
    return results


def settled(
    claim: Claim, ending: Ending, run: Run | None = None, *, is_told: bool = False
) -> Claim:
    """A copy of the claim with this ending. `run` is the run that sent it, if any did."""
    claim = new_row(Claim, vars(claim).copy())
    claim.state, claim.told_after_ms = ending.outcome, 0 if is_told else None
    saved = run.to_save if run else {}
    claim.sealed_answer = encrypt_json(
        draft_json([ending.told, ending.error, ending.detail, saved])
    )
    is_unheard = bool(run and run.is_in_background)
    if ending.outcome == "failed":
        # The caller was told that it is under way, so its stored call waits for a person to see it.
        if not (is_unheard and is_write(claim)):
            claim.sealed_call = ""
        if not _passes_key_on(claim, run):
            claim.intent = None
    elif ending.outcome != "unknown":
        claim.sealed_call = ""
        # A slow read's result is kept for the identical call that comes to ask for it.
        if not (claim.window_ms or is_unheard):
            claim.intent = None
    return claim


def _passes_key_on(claim: Claim, run: Run | None) -> bool:
    """After a 503, identical writes reuse the idempotency key until the endpoint handles one."""
    statuses = {attempt["status"] for attempt in run.delivery.attempts} if run else set()
    return 503 in statuses or (bool(claim.inherited_key) and statuses <= {None, 429})


def current_ending(claim: Claim) -> tuple[Ending, JsonObject]:
    """The call's outcome as of now, and the values that it saved."""
    state = claim.state_at(datetime.now(UTC))
    if state in ("held", "expired"):
        return (HELD if state == "held" else EXPIRED), {}
    if claim.state == "running" or (state == "unknown" and not claim.sealed_answer):
        return (INTERRUPTED if is_write(claim) else INTERRUPTED_READ), {}
    if not claim.sealed_answer:
        gone = failed(CallFailure("declined", _ERASED))
        return (Ending("succeeded", {"message": _ERASED}) if state == "succeeded" else gone), {}
    result, error, detail, saved, *_ = decrypt(claim.sealed_answer)
    return Ending(state, result, error, detail), saved  # type: ignore[arg-type]


def update_repeats(claim: Claim, outcome: str, error: str | None) -> None:
    """Copies the write's outcome to its repeats' log rows. Their logged results don't change."""
    logs = CallLog.unscoped
    is_open_repeat = NOT_SUCCEEDED & Q(
        outcome__in=("held", "unknown", "failed"),
        organization_id=claim.organization_id,
        id__gte=first_id_at("log", claim.created_at - _EARLIEST_REPEAT),
        agent_id=claim.agent_id,
        repeated=True,
    )
    # Where it can, this reads one conversation, and not all of the organization's calls since.
    if conversation := logs.filter(id=claim.id).values_list("conversation_id", flat=True).first():
        candidates = logs.filter(
            IN_CONVERSATION, unindexed(is_open_repeat), conversation_id=conversation
        )
    else:
        candidates = logs.filter(is_open_repeat)
    candidates.alias(text=Cast("plain_detail", TextField())).filter(
        text__contains=f'"repeatOf":"{claim.id}"'
    ).update(outcome=outcome, error=error or "", running_until=None)


def expire_holds_among(claims: QuerySet[Claim]) -> int:
    """Closes overdue holds: drops their stored calls, refunds them and updates their logs."""
    held, expired = claims.filter(sealed_call__gt="", state="held", ends_at__lt=timezone.now()), 0
    for claim in held:
        closed = settled(claim, EXPIRED)
        with transaction.atomic():
            if held.filter(id=claim.id).update(
                state=closed.state,
                intent=closed.intent,
                sealed_call="",
                sealed_answer=closed.sealed_answer,
            ):
                refund(limit_keys_of(claim))
                amend_log(claim.id, note=_UNANSWERED, outcome="failed", error=EXPIRED.error)
                update_repeats(claim, "failed", EXPIRED.error)
                expired += 1
    return expired
