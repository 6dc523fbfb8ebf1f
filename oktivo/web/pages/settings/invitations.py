from django.http import HttpResponse

from oktivo.accounts.models import User
from oktivo.accounts.password_tokens import make_password_token
from oktivo.jobs.actions import enqueue
from oktivo.web.one_time_links import can_mail_links, reset_link
from oktivo.web.pages.base import ActorRequest, site_url
from oktivo.web.pages.settings.layout import show_form


def invite(request: ActorRequest, parent: str, heading: str, user: User) -> HttpResponse:
    """Shows a new user's link and, given a mail server, sends it to them."""
    site, how = site_url(request), "Send them this link yourself."
    if can_mail_links():
        enqueue("password.reset", {"email": user.email, "site": site})
        how = "An email is on its way to them. You can also send this link yourself."
    return show_form(
        request,
        parent,
        heading,
        lead=f"{how} It works once, within a week.",
        secret=reset_link(site, user.id, make_password_token(user)),
        secret_name=f"Invitation for {user.email}",
    )
