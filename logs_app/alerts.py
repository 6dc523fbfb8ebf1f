"""Alerts: their recipients and their text. An alert holds nothing of the caller."""

from datetime import datetime
from typing import Literal

from django.conf import settings

from logs_app.labels import error_label
from logs_app.models import AlertSettings, CallLog
from oktivo.accounts.access import Actor, Scope
from oktivo.accounts.actions import clean_email
from oktivo.accounts.audit import action, record
from oktivo.accounts.models import Customer, Organization, Role, User
from oktivo.connections.encryption import decrypt, encrypt
from oktivo.connections.models import Connection
from oktivo.connections.revocations import label_connection
from oktivo.connections.targets import check_target
from oktivo.core.api_model import ApiModel, Line, ReplyModel, Url
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.limits import MAX_HOLD_MINUTES
from oktivo.core.origins import origin_of
from oktivo.jobs.actions import enqueue
from oktivo.jobs.models import Job

AlertEvent = Literal["failing", "recovered", "held"]

# The kind of job that finds an alert's addresses, and queues a mail to each.
ADDRESS_ALERT = "alert.email"
# The kinds of job that deliver one alert to one place.
MAIL_ALERT, POST_ALERT = "alert.mail", "alert.post"

_NEWS = {"failing": "is failing", "recovered": "has recovered", "held": "is waiting for approval"}
_NEEDS_SIGN_IN = "needs_sign_in"
_TEST = "test"
_UNDELIVERED_SHOWN = 20
_READ_ONLY = ("urlOrigin", "undelivered")


class AlertChanges(ApiModel):
    """What is left out is kept, and what is empty is removed."""

    email: Line | None = None
    url: Url | None = None


class UndeliveredAlert(ReplyModel):
    raised_at: datetime
    headline: str
    log_id: str
    to: str
    reason: str
    is_retrying: bool
    is_test: bool


class AlertsReply(ReplyModel):
    email: str
    url_origin: str
    undelivered: list[UndeliveredAlert]


def show_alert_settings(actor: Actor) -> AlertsReply:
    actor.require(Scope.ORG_MANAGE)
    actor.require_whole_organization()
    email, url = _stored(actor.organization_id)
    origin = origin_of(url) if url else ""
    return AlertsReply.model_construct(
        email=email, url_origin=origin, undelivered=list_undelivered(actor)
    )


def list_undelivered(actor: Actor) -> list[UndeliveredAlert]:
    """The latest alerts that haven't arrived, for as long as their jobs are kept."""
    actor.require_whole_organization()
    jobs = Job.unscoped.filter(owner=actor.organization_id, kind__in=(MAIL_ALERT, POST_ALERT))
    failed = jobs.exclude(error="").order_by("-id")
    return [
        UndeliveredAlert.model_construct(
            raised_at=job.created_at,
            headline=_headline(job.payload),
            log_id=job.payload.get("logId", ""),
            to=_name_recipient(job.payload.get("to")),
            reason=job.error,
            is_retrying=not job.finished,
            is_test=job.payload["event"] == _TEST,
        )
        for job in failed[:_UNDELIVERED_SHOWN]
    ]


@action
def update_alert_settings(actor: Actor, *, changes: JsonObject) -> AlertsReply:
    actor.require(Scope.ORG_MANAGE)
    actor.require_whole_organization()
    wanted = AlertChanges.parse({k: v for k, v in changes.items() if k not in _READ_ONLY})
    row, _ = AlertSettings.unscoped.get_or_create(
        organization_id=actor.organization_id, defaults={"id": new_id("als")}
    )
    if wanted.email is not None:
        row.email = wanted.email and clean_email(wanted.email)
    if wanted.url:
        check_target(wanted.url, "url")
    if wanted.url is not None:
        row.sealed_url = wanted.url and encrypt(wanted.url)
    row.save()
    saved = show_alert_settings(actor)
    email, webhook = saved.email or "every org admin", saved.url_origin
    record(actor, "alerts.changed", row.id, "Alerts", is_cached=False, email=email, webhook=webhook)
    return saved


@action
def send_test_alert(actor: Actor) -> list[str]:
    """Goes the way of a real alert. Returns where it is being sent."""
    actor.require(Scope.ORG_MANAGE)
    actor.require_whole_organization()
    _queue(actor.organization_id, {"event": _TEST})
    record(actor, "alerts.tested", actor.organization_id, "Alerts", is_cached=False)
    webhook = [None] if alert_url(actor.organization_id) else []
    return [_name_recipient(to) for to in (*alert_addresses(actor.organization_id), *webhook)]


def raise_alert(event: AlertEvent, log: CallLog) -> None:
    customer_names = Customer.unscoped.filter(id=log.customer_id).values_list("name", flat=True)
    alert = {
        "event": event,
        "toolId": log.tool_id,
        "toolName": log.tool_name,
        "customerUID": log.customer_id or None,
        "customerName": customer_names.first(),
        "agentId": log.agent_id or None,
        "agentName": log.agent_name or None,
        "error": log.error or None,
        "status": log.status,
        "logId": log.id,
    }
    if log.connection_id:
        alert |= {"connectionId": log.connection_id, "connectionName": label_bound_connection(log)}
    _queue(log.organization_id, alert)


def raise_sign_in_alert(connection_id: str) -> None:
    connection = Connection.unscoped.filter(id=connection_id).first()
    if connection and (label := label_connection(connection)):
        alert: JsonObject = {
            "event": _NEEDS_SIGN_IN,
            "connectionId": connection.id,
            "connectionName": label.name,
            "customerUID": label.customer_id,
            "customerName": label.customer_name or None,
        }
        _queue(connection.organization_id, alert)


def _queue(organization_id: str, alert: JsonObject) -> None:
    """Queues one job for each channel, so that one that is down doesn't silence the other."""
    enqueue(ADDRESS_ALERT, alert, owner=organization_id)
    if alert_url(organization_id):
        enqueue(POST_ALERT, alert, owner=organization_id)


def label_bound_connection(log: CallLog) -> str:
    """Names the connection that filled the slot of the call's tool, if one did."""
    bound = log.connection_id and Connection.unscoped.filter(id=log.connection_id).first()
    return " ".join(bound.label.split()) if bound else ""


def alert_url(organization_id: str) -> str:
    return _stored(organization_id)[1]


def alert_addresses(organization_id: str) -> list[str]:
    """Alerts go to an organization's admins until it sets an address."""
    admins = User.unscoped.filter(organization_id=organization_id, role=Role.ADMIN, is_active=True)
    email = _stored(organization_id)[0]
    own = [email] if email else admins.values_list("email", flat=True)
    return list(dict.fromkeys(filter(None, [*own, settings.ALERT_EMAIL])))


def format_alert(organization_id: str, alert: JsonObject) -> tuple[str, str]:
    """Returns an alert's headline, and the sentence that follows it."""
    name = " ".join(Organization.unscoped.get(id=organization_id).name.split())
    if alert["event"] == _TEST:
        return f"{_headline(alert)} ({name})", "Nothing is wrong. Real alerts will arrive here too."
    if alert["event"] == _NEEDS_SIGN_IN:
        where = f"{settings.PUBLIC_URL}/" if settings.PUBLIC_URL else "Oktivo's overview"
        text = f"Its sign-in no longer works, so its tools will fail. Press Reconnect at {where}"
        return f"{_headline(alert)} ({name})", text
    status = f" (HTTP {alert['status']})" if alert["status"] else ""
    advice = {
        "failing": f"{error_label(alert['error'] or 'failed')}{status}.",
        "recovered": "A call has succeeded again.",
        "held": f"Approve or decline the call within {MAX_HOLD_MINUTES} minutes.",
    }[alert["event"]]
    named = {"Customer": alert.get("customerName"), "Agent": alert.get("agentName")}
    whose = "".join(f"{noun}: {' '.join(text.split())}. " for noun, text in named.items() if text)
    link = f"{settings.PUBLIC_URL}/logs?q={alert['logId']}" if settings.PUBLIC_URL else ""
    return f"{_headline(alert)} ({name})", f"{advice} {whose}Log: {link or alert['logId']}"


def _name_recipient(address: str | None) -> str:
    if address is None:
        return "the webhook"
    return "this server's operator" if address == settings.ALERT_EMAIL else address


def _headline(alert: JsonObject) -> str:
    if alert["event"] == _TEST:
        return "This is a test alert"
    if alert["event"] == _NEEDS_SIGN_IN:
        whose = f" for {alert['customerName']}" if alert["customerName"] else ""
        return " ".join(f"{alert['connectionName']}{whose} needs a new sign-in".split())
    where = f" with {alert['connectionName']}" if alert.get("connectionId") else ""
    return f"{alert['toolName']} {_NEWS[alert['event']]}{where}"


def _stored(organization_id: str) -> tuple[str, str]:
    row = AlertSettings.unscoped.filter(organization_id=organization_id).first()
    return (row.email, row.sealed_url and decrypt(row.sealed_url)) if row else ("", "")
