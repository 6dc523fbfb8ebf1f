from django.core.mail import send_mail

from oktivo.accounts.password_tokens import make_password_token
from oktivo.accounts.selectors import find_active_user
from oktivo.core.errors import Unavailable
from oktivo.jobs.models import Job
from oktivo.jobs.registry import job
from oktivo.web.one_time_links import can_mail_links, reset_link


@job("password.reset")
def mail_reset_link(asked: Job) -> None:
    """A job, so that the page's answer takes as long whether or not the account exists."""
    if not can_mail_links():
        raise Unavailable("Set OKTIVO_EMAIL_URL for the worker too: no reset link was sent")
    if user := find_active_user(email=asked.payload["email"]):
        link = reset_link(asked.payload["site"], user.id, make_password_token(user))
        subject = "Reset your password"
        text = (
            f"Choose a new password for {user.email} here, within an hour:\n\n{link}\n\n"
            "If you didn't ask for this, ignore it: your password hasn't changed."
        )
        if user.is_invited:
            subject = "You are invited"
            text = f"Join {user.organization.name} on Oktivo here, within a week:\n\n{link}"
        send_mail(f"[Oktivo] {subject}", text, None, [user.email])
