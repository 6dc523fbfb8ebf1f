"""What `oktivo check --deploy` looks at, besides Django's own checks."""

from typing import Any

from django.core import checks

from oktivo.web.one_time_links import can_mail_links


def check_mail_server(**_: Any) -> list[checks.CheckMessage]:
    if can_mail_links():
        return []
    problem = "There is no mail server, so no alert, invitation or password reset link is mailed."
    hint = "Set OKTIVO_EMAIL_URL, as in smtp+tls://user:password@host:587."
    return [checks.Warning(problem, hint=hint, id="oktivo.W001")]
