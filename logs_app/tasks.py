import html
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from django.core.mail import send_mail

from logs_app.alerts import alert_addresses, alert_url, word_alert
from logs_app.entries import purge_logs
from logs_app.rollups import roll_up
from oktivo.core.bodies import JSON_TYPE
from oktivo.core.errors import Unavailable
from oktivo.core.http import PreparedRequest
from oktivo.core.jsonvalue import dump_json
from oktivo.core.origins import split_url
from oktivo.core.pairs import keep_as_written
from oktivo.jobs.models import Job
from oktivo.jobs.registry import job
from oktivo.outbound.sender import SendError
from tools_app.runtime.services import run_sync

_POST_SECONDS = 10
_PAUSES = (2, 10)


@job("logs.purge", every=timedelta(minutes=15))
def purge_old_logs(_: Job) -> int:
    return purge_logs()


@job("logs.roll_up", every=timedelta(minutes=1))
def roll_up_logs(run: Job) -> int:
    """The older an hour, the less often it changes. A person can settle a write for a day."""
    minute = run.created_at.minute
    return roll_up(None if minute == 0 else 25 if minute % 10 == 0 else 1)


@job("alert.email")
def email_alert(alert: Job) -> None:
    headline, text = word_alert(alert.owner, alert.payload)
    # One each, so that the operator and the organization don't see each other's address.
    for address in alert_addresses(alert.owner):
        _persist(partial(send_mail, f"[Oktivo] {headline}", text, None, [address]))


@job("alert.post")
def post_alert(alert: Job) -> None:
    if not (url := alert_url(alert.owner)):
        return
    # Slack reads <…> as markup, and asks for these three characters to be escaped.
    text = html.escape(". ".join(word_alert(alert.owner, alert.payload)), quote=False)
    origin, rest = split_url(url)
    body = dump_json({"text": text, **alert.payload})
    headers = (("Content-Type", JSON_TYPE),)
    _persist(lambda: _post(PreparedRequest("POST", origin + keep_as_written(rest), headers, body)))


def _post(request: PreparedRequest) -> None:
    limit = time.monotonic() + _POST_SECONDS
    reply = run_sync(
        lambda runtime: runtime.sender.send(
            request, send_by=limit, answer_by=limit, resendable=False
        )
    )
    if reply.status >= 300:
        raise ConnectionError(f"HTTP {reply.status}")


def _persist(deliver: Callable[[], object]) -> None:
    for pause in (*_PAUSES, None):
        try:
            deliver()
            return
        except (OSError, SendError) as error:
            if pause is None:
                raise Unavailable(f"The alert wasn't delivered: {error}") from None
            time.sleep(pause)
