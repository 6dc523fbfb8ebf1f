"""Who hears of trouble, and what they are told. An alert holds nothing that a caller said."""

from typing import Literal

from django.conf import settings

from logs_app.models import AlertSettings, CallLog
from oktivo.accounts.access import Actor, Scope
from oktivo.accounts.actions import clean_email
from oktivo.accounts.audit import action, record
from oktivo.accounts.models import Organization, Role, User
from oktivo.connections.sealing import seal, unseal
from oktivo.connections.targets import check_target
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.origins import origin_of
from oktivo.core.shape import Line, Shape, Url
from oktivo.jobs.actions import enqueue

Event = Literal["failing", "recovered", "held"]


class AlertChanges(Shape):
    """What is left out is kept, and what is empty is removed."""

    email: Line | None = None
    url: Url | None = None


def show_alert_settings(actor: Actor) -> JsonObject:
    actor.require(Scope.ORG_MANAGE)
    actor.require_whole_organization()
    email, url = _stored(actor.organization_id)
    return {"email": email, "urlOrigin": origin_of(url) if url else ""}


@action
def update_alert_settings(actor: Actor, *, changes: JsonObject) -> JsonObject:
    actor.require(Scope.ORG_MANAGE)
    actor.require_whole_organization()
    wanted = AlertChanges.parse({k: v for k, v in changes.items() if k != "urlOrigin"})
    row, _ = AlertSettings.unscoped.get_or_create(
        organization_id=actor.organization_id, defaults={"id": new_id("als")}
    )
    if wanted.email is not None:
        row.email = wanted.email and clean_email(wanted.email)
    if wanted.url:
        check_target(wanted.url, "url")
    if wanted.url is not None:
        row.sealed_url = wanted.url and seal(wanted.url)
    row.save()
    record(actor, "alerts.changed", row.id, "Alerts", is_cached=False)
    return show_alert_settings(actor)


def raise_alert(event: Event, log: CallLog) -> None:
    """Queues one job for each channel, so that one that is down doesn't silence the other."""
    alert = {
        "event": event,
        "toolId": log.tool_id,
        "toolName": log.tool_name,
        "error": log.error or None,
        "status": log.status,
        "logId": log.id,
    }
    enqueue("alert.email", alert, owner=log.organization_id)
    if alert_url(log.organization_id):
        enqueue("alert.post", alert, owner=log.organization_id)


def alert_url(organization_id: str) -> str:
    return _stored(organization_id)[1]


def alert_addresses(organization_id: str) -> list[str]:
    """Until an organization names an address, its admins hear."""
    admins = User.unscoped.filter(organization_id=organization_id, role=Role.ADMIN, is_active=True)
    email = _stored(organization_id)[0]
    own = [email] if email else admins.values_list("email", flat=True)
    return list(dict.fromkeys(filter(None, [*own, settings.ALERT_EMAIL])))


def word_alert(organization_id: str, alert: JsonObject) -> tuple[str, str]:
    """A headline, and the sentence that follows it."""
    name = " ".join(Organization.unscoped.get(id=organization_id).name.split())
    cause = f"HTTP {alert['status']}, " if alert["status"] else ""
    news, advice = {
        "failing": ("is failing", f"A call ended in {cause}{alert['error']}."),
        "recovered": ("has recovered", "A call has succeeded again."),
        "held": ("is waiting for approval", "Approve or decline the call within 15 minutes."),
    }[alert["event"]]
    link = f"{settings.PUBLIC_URL}/logs?q={alert['logId']}" if settings.PUBLIC_URL else ""
    return f"{alert['toolName']} {news} ({name})", f"{advice} Log: {link or alert['logId']}"


def _stored(organization_id: str) -> tuple[str, str]:
    row = AlertSettings.unscoped.filter(organization_id=organization_id).first()
    return (row.email, row.sealed_url and unseal(row.sealed_url)) if row else ("", "")
