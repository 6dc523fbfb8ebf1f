"""What a conversation keeps between calls: its user, its variables and its saved values."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef
from django.utils import timezone

from agents_app.models import Conversation, ConversationCaller, Transcript
from logs_app.callers import digest_caller
from oktivo.connections.encryption import decrypt, digest, encrypt
from oktivo.core.caller import Caller
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.stored import read_record
from oktivo.db.bulk import new_row, upsert
from oktivo.db.fast_reads import Select, fetch, select_by_id
from oktivo.db.pacing import purge

# State can hold a user's token, so it expires long before the logs do.
STATE_LIFETIME = timedelta(hours=24)


@dataclass(slots=True)
class ConversationState:
    user: JsonObject = field(default_factory=dict)
    variables: JsonObject = field(default_factory=dict)
    saved: JsonObject = field(default_factory=dict)
    # For each saved name, the place and log id of the call that last set or cleared it.
    saved_by: dict[str, str] = field(default_factory=dict)
    saved_user_id: str | None = None
    has_started: bool = False

    def saved_for(self, user_id: str | None) -> JsonObject:
        """Values that were saved for one end user must not be used for another."""
        return {} if user_id and self.saved_user_id not in (None, user_id) else self.saved


@dataclass(frozen=True, slots=True)
class StateChange:
    key: str
    user: JsonObject | None = None
    variables: JsonObject | None = None
    saved: JsonObject = field(default_factory=dict)
    log_id: str = ""
    # The end user of the call that saved the values.
    user_id: str | None = None
    # When that call began, by the database's clock. If empty, it replaces only its own values.
    place: str = ""
    is_start: bool = False
    callers: Sequence[ConversationCaller] = ()


def conversation_key(agent_id: str, conversation_id: str) -> str:
    return digest("conversation", agent_id, conversation_id)


def select_states(keys: Collection[str]) -> Select:
    fresh_since = timezone.now() - STATE_LIFETIME
    return select_by_id(Conversation, "sealed_state", keys, updated_after=fresh_since)


def select_callers_states(keys: Collection[str], prefix: str) -> Select:
    """Like `select_states`, for the conversations that name a caller. Each id gets the prefix."""
    states, callers = select_states(keys), ConversationCaller._meta.db_table
    sql = (
        f"SELECT '{prefix}' || id, sealed_state FROM ({states.sql}) AS states"
        f" WHERE EXISTS (SELECT 1 FROM {callers} WHERE conversation_key = states.id)"
    )
    return Select(sql, states.parameters)


def list_callers(
    organization_id: str, agent_id: str, conversation_id: str, caller: Caller
) -> list[ConversationCaller]:
    """Unsaved rows, for the `StateChange` that names this caller."""
    key = conversation_key(agent_id, conversation_id)
    return [
        ConversationCaller(
            id=digest(key, caller_key),
            conversation_key=key,
            agent_id=agent_id,
            conversation_id=conversation_id,
            caller_key=caller_key,
        )
        for caller_key in digest_caller(organization_id, caller).known
    ]


def open_state(ciphertext: str) -> ConversationState:
    return (
        read_record(ConversationState, decrypt(ciphertext)) if ciphertext else ConversationState()
    )


def apply_changes(changes: Sequence[StateChange]) -> None:
    """Runs in the log writer, under the conversations' locks."""
    if not (keys := {change.key for change in changes}):
        return
    stored, now = fetch(select_states(keys)), timezone.now()
    states = {key: open_state(stored.get(key, "")) for key in sorted(keys)}
    for change in changes:
        _apply(change, states[change.key])
    times = {"created_at": now, "updated_at": now}
    rows = [
        new_row(Conversation, {"id": key, **times, "sealed_state": encrypt(state)})
        for key, state in states.items()
    ]
    upsert(rows)
    upsert([caller for change in changes for caller in change.callers])


def _apply(change: StateChange, state: ConversationState) -> None:
    is_for_another = change.user_id and state.saved_user_id not in (None, change.user_id)
    if is_for_another and "" < change.place < max(state.saved_by.values(), default=""):
        # A slow look-up for the last user must not clear what has been saved for this one.
        return
    state.has_started |= change.is_start
    if change.user is not None:
        state.user = change.user
    if user_id := change.user_id or state.user.get("id"):
        state.saved, state.saved_user_id = state.saved_for(user_id), user_id
    if change.variables is not None:
        state.variables = change.variables
    for name, value in change.saved.items():
        last = state.saved_by.get(name, "")
        if last.endswith(change.log_id):
            state.saved[name] = value
        # A slow look-up can't overwrite the one that followed it.
        elif change.place >= last:
            state.saved[name], state.saved_by[name] = value, f"{change.place} {change.log_id}"


def forget(key: str) -> None:
    Conversation.unscoped.filter(id=key).delete()
    Transcript.unscoped.filter(id=key).delete()
    ConversationCaller.unscoped.filter(conversation_key=key).delete()


def purge_conversations() -> None:
    now = timezone.now()
    purge(Conversation.unscoped.filter(updated_at__lt=now - settings.LOG_RETENTION))
    purge(Transcript.unscoped.filter(updated_at__lt=now - settings.LOG_RETENTION))
    old = ConversationCaller.unscoped.filter(created_at__lt=now - settings.LOG_RETENTION)
    for kept in (Conversation.unscoped, Transcript.unscoped):
        old = old.filter(~Exists(kept.filter(id=OuterRef("conversation_key"))))
    purge(old)
    idle = Conversation.unscoped.filter(updated_at__lt=now - STATE_LIFETIME)
    idle.exclude(sealed_state="").update(sealed_state="")
