"""Delivers alerts. They belong to `logs_app`, but are posted by the runtime's sender."""

import html
import logging
import time
from datetime import timedelta
from smtplib import SMTPRecipientsRefused

from django.core.mail import send_mail
from django.db import transaction

from logs_app.alerts import (
    ADDRESS_ALERT,
    MAIL_ALERT,
    POST_ALERT,
    alert_addresses,
    alert_url,
    format_alert,
)
from oktivo.core.bodies import JSON_TYPE
from oktivo.core.errors import Unavailable
from oktivo.core.http import PreparedRequest
from oktivo.core.jsonvalue import dump_json
from oktivo.core.origins import split_url
from oktivo.core.pairs import keep_as_written
from oktivo.jobs.actions import enqueue
from oktivo.jobs.models import Job
from oktivo.jobs.registry import job
from oktivo.outbound.sender import SendError
from tools_app.runtime import run_sync

logger = logging.getLogger(__name__)

_POST_SECONDS = 10
_ALERT_PATIENCE = timedelta(hours=1)


@job(ADDRESS_ALERT)
def address_alert(alert: Job) -> None:
    """Queues a job for each address, so that no recipient delays or sees another."""
    with transaction.atomic():
        for address in alert_addresses(alert.owner):
            enqueue(MAIL_ALERT, {**alert.payload, "to": address}, owner=alert.owner)


@job(MAIL_ALERT, retry_for=_ALERT_PATIENCE)
def mail_alert(alert: Job) -> None:
    if (address := alert.payload["to"]) not in alert_addresses(alert.owner):
        return
    headline, text = _compose(alert)
    try:
        send_mail(f"[Oktivo] {headline}", text, None, [address])
    except OSError as error:
        # The mail server's own words are for the operator, and not for an organization's pages.
        logger.warning("An alert wasn't mailed: %s", error)
        if isinstance(error, SMTPRecipientsRefused):
            raise Unavailable("The mail server refused the address") from None
        raise Unavailable("The mail server didn't take it") from None


@job(POST_ALERT, retry_for=_ALERT_PATIENCE)
def post_alert(alert: Job) -> None:
    if not (url := alert_url(alert.owner)):
        return
    # Slack reads <…> as markup, and asks for these three characters to be escaped.
    text = html.escape(". ".join(_compose(alert)), quote=False)
    origin, rest = split_url(url)
    body = dump_json({"text": text, **alert.payload})
    headers = (("Content-Type", JSON_TYPE),)
    request = PreparedRequest("POST", origin + keep_as_written(rest), headers, body)
    limit = time.monotonic() + _POST_SECONDS
    try:
        reply = run_sync(
            lambda runtime: runtime.sender.send(
                request, send_by=limit, answer_by=limit, resendable=False
            )
        )
    except SendError:
        raise Unavailable("The webhook didn't answer") from None
    if reply.status >= 300:
        raise Unavailable(f"The webhook answered with HTTP {reply.status}")


def _compose(alert: Job) -> tuple[str, str]:
    headline, text = format_alert(alert.owner, alert.payload)
    # A retried alert may arrive after the alert that followed it.
    if alert.attempts > 1:
        text = f"This alert is late: it is from {alert.created_at:%H:%M:%S} UTC. {text}"
    return headline, text
