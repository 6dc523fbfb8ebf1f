"""Reading logs. A row past retention never shows, whether or not it has been purged yet."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any

from django.db.models import OuterRef, Q, QuerySet, Subquery

from logs_app.details import DETAIL_COLUMNS
from logs_app.entries import oldest_kept_id
from logs_app.models import ENDPOINT_FAILURE, FORBIDDEN, IN_CONVERSATION, CallLog, Incident
from oktivo.accounts.access import Actor
from oktivo.accounts.selectors import found
from oktivo.core.ids import first_id_at
from oktivo.db.planner import unindexed

# The call that opens an incident began this long before it, at most.
_LONGEST_CALL = timedelta(minutes=6)


def list_logs(actor: Actor) -> QuerySet[CallLog]:
    kept = CallLog.unscoped.filter(id__gte=oldest_kept_id())
    return actor.owned(kept, agent_field="agent_id")


def get_log(actor: Actor, log_id: str) -> CallLog:
    return found(list_logs(actor), log_id, "Log")


def find_logs(actor: Actor, ids: Collection[str]) -> dict[str, CallLog]:
    """By id. Given `list_logs`, SQLite would walk the organization's whole index for them."""
    is_listed = visible_to(actor) & Q(id__gte=oldest_kept_id())
    return CallLog.unscoped.filter(unindexed(is_listed)).in_bulk(ids)


def find_last_logs(actor: Actor, tools: QuerySet[Any]) -> dict[str, CallLog]:
    """Each tool's last log, without details. Each is found through its tool's own index."""
    own = CallLog.unscoped.filter(tool_id=OuterRef("id"), id__gte=oldest_kept_id())
    newest = own.filter(unindexed(visible_to(actor))).order_by("-id").values("id")[:1]
    ids = [log_id for log_id in tools.values_list(Subquery(newest), flat=True) if log_id]
    logs = CallLog.unscoped.filter(id__in=ids).defer(*DETAIL_COLUMNS)
    return {log.tool_id: log for log in logs}


def list_conversation(actor: Actor, log: CallLog) -> QuerySet[CallLog]:
    """The calls in the same conversation as this log. One that has none is alone."""
    if not log.conversation_id:
        return list_logs(actor).filter(id=log.id)
    calls = CallLog.unscoped.filter(IN_CONVERSATION, conversation_id=log.conversation_id)
    is_same = visible_to(actor) & Q(agent_id=log.agent_id, customer_id=log.customer_id)
    return calls.filter(unindexed(is_same), id__gte=oldest_kept_id())


def list_open_incidents(actor: Actor, tools: QuerySet[Any]) -> list[Incident]:
    """These tools' open incidents, latest first. A member sees only their own calls' failures."""
    incidents = Incident.unscoped.filter(organization_id=actor.organization_id, closed_at=None)
    incidents = incidents.filter(tool_id__in=tools.values("id")).order_by("-id")
    if not actor.customer_id:
        return list(incidents)
    return [own for incident in incidents if (own := _as_met_by(actor, incident))]


def _as_met_by(actor: Actor, incident: Incident) -> Incident | None:
    """An unsaved copy of the incident, from the actor's first failure since their last success."""
    since = first_id_at("log", incident.created_at - _LONGEST_CALL)
    calls = CallLog.unscoped.filter(tool_id=incident.tool_id, id__gte=since).exclude(source="test")
    calls = calls.filter(connection_id=incident.connection_id or None)
    calls = calls.filter(unindexed(visible_to(actor))).order_by("id").defer(*DETAIL_COLUMNS)
    if success := calls.filter(unindexed(Q(was_sent=True, outcome="succeeded"))).last():
        calls = calls.filter(id__gt=success.id)
    has_failed = Q(tag=ENDPOINT_FAILURE) | Q(status=FORBIDDEN)
    if (failure := calls.filter(unindexed(has_failed)).first()) is None:
        return None
    incident.created_at, incident.error = failure.created_at, failure.error
    # An organization-wide connection's name may tell of another customer.
    incident.status, incident.connection_label = failure.status, ""
    return incident


def visible_to(actor: Actor) -> Q:
    """The same rule as `Actor.owned`, as a `Q`."""
    limits = {"customer_id": actor.customer_id, "agent_id": actor.agent_id}
    return Q(organization_id=actor.organization_id, **{k: v for k, v in limits.items() if v})
