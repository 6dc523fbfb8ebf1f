import re
from datetime import datetime, timedelta

import pytest
from django.contrib.auth.tokens import PasswordResetTokenGenerator, default_token_generator
from django.core import mail

from oktivo.accounts.models import User
from oktivo.jobs.models import Job
from oktivo.web.pages.settings import invitations
from oktivo.web.tasks import mail_reset_link
from tests.support.browser import django_client
from tests.support.sign_ins import Phone, Visitor
from tests.support.tenants import PASSWORD

CHOSEN = {"new_password1": PASSWORD, "new_password2": PASSWORD}


def link_in(text):
    return re.search(r"/password/reset/[\w/-]+", text)[0]


@pytest.fixture
def invited(tenant, site):
    email = f"new-{tenant.admin.email}"
    link = link_in(site.post("/settings/users/new", data={"email": email, "role": "admin"}).text)
    return User.unscoped.get(email=email), link


def test_an_invitation_sets_a_password_once(server, site, invited):
    (user, link), visitor = invited, Visitor(server)
    assert ">Invited<" in site.get("/settings/users").text
    assert "Join Harbour Clinic" in visitor.get(link).text
    assert visitor.post(link, data=CHOSEN).headers["location"] == "/login"
    assert visitor.get(link).status_code == 404
    visitor.sign_in(user)
    assert visitor.is_in
    assert ">Invited<" not in site.get("/settings/users").text


def test_an_invitation_lasts_a_week_and_a_reset_link_an_hour(tenant, site, invited, monkeypatch):
    colleague = tenant.add_user("viewer")
    reset = link_in(site.post(f"/settings/users/{colleague.id}/reset-link").text)

    def works(user, link, **later):
        moment = datetime.now() + timedelta(**later)  # noqa: DTZ005
        monkeypatch.setattr(PasswordResetTokenGenerator, "_now", lambda _: moment)
        return default_token_generator.check_token(user, link.split("/")[-1])

    assert [works(*invited, hours=hours) for hours in (167, 169)] == [True, False]
    assert [works(colleague, reset, minutes=minutes) for minutes in (59, 61)] == [True, False]


def test_inviting_again_or_switching_off_cancels_an_invitation(server, site, invited):
    (user, first), visitor = invited, Visitor(server)
    path = f"/settings/users/{user.id}"
    second = link_in(site.post(f"{path}/reset-link").text)
    assert [visitor.get(link).status_code for link in (first, second)] == [404, 200]
    for is_active in ("", "on"):
        assert site.post(path, data={"role": "admin", "is_active": is_active}).status_code == 302
        assert visitor.get(second).status_code == 404


def test_an_invitation_leads_through_a_required_second_factor(server, tenant, invited):
    (user, link), admin, visitor = invited, Visitor(server, tenant.admin), Visitor(server)
    Phone(admin)
    admin.post("/settings/sign-in", data={"second_factor": "on"})
    visitor.post(link, data=CHOSEN)
    assert visitor.sign_in(user).headers["location"] == "/login/code"
    assert not visitor.is_in


def test_with_a_mail_server_an_invitation_is_mailed(server, tenant, monkeypatch):
    # Run here, since the shared server's worker has no mail server.
    monkeypatch.setattr(
        invitations, "enqueue", lambda _, asked: mail_reset_link(Job(payload=asked))
    )
    new = {"email": f"new-{tenant.admin.email}", "role": "admin"}
    assert "on its way" in django_client(tenant.admin).post("/settings/users/new", new).text
    [sent] = mail.outbox
    assert (sent.to, sent.subject) == ([new["email"]], "[Oktivo] You are invited")
    assert "Join Harbour Clinic" in Visitor(server).get(link_in(sent.body)).text
