import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.sessions.models import Session
from django.core.management import CommandError, call_command
from django.utils import timezone

from oktivo.signin.models import SecondFactor
from tests.support.sign_ins import Phone, Visitor
from tests.support.sites import Site as Installation
from tests.support.tenants import PASSWORD, Api, data


@pytest.fixture
def admin(tenant):
    return Visitor(tenant.server, tenant.admin)


@pytest.fixture
def phone(admin):
    return Phone(admin)


@pytest.fixture
def ask_token(server, tenant):
    def ask(code=None, user=tenant.admin):
        sent = {"email": user.email, "password": PASSWORD, "code": code}
        return Api(server).post("/auth/token", json=sent)

    return ask


def still_work(server, tokens):
    renewed = Api(server).post("/auth/refresh", json={"refresh": tokens["refresh"]})
    return [renewed.is_success, Api(server, tokens["access"]).get("/agents").is_success]


def test_adding_one_needs_a_right_code_and_ends_other_sessions(server, tenant, admin, ask_token):
    other, tokens = Visitor(server, tenant.admin), data(ask_token())
    assert "That code is wrong" in admin.post("/second-factor", data={"code": "12345"}).text
    assert (other.is_in, still_work(server, tokens)) == (True, [True, True])
    phone = Phone(admin)
    assert (admin.is_in, other.is_in, still_work(server, tokens)) == (True, False, [False, False])
    stored = str(SecondFactor.unscoped.filter(user=tenant.admin).values().get())
    stored += str([session.get_decoded() for session in Session.objects.all()])
    for secret in (phone.secret, phone.recovery_codes[0].replace("-", "")):
        assert secret not in stored


def test_a_sign_in_waits_for_a_code_that_works_once(server, tenant, phone):
    visitor, code = Visitor(server), phone.code()
    assert visitor.sign_in(tenant.admin, path="/login?next=/logs").is_redirect
    for refused in (phone.first_code, phone.code(3), "é"):
        assert "That code is wrong" in visitor.post("/login/code", data={"code": refused}).text
    assert not visitor.is_in
    typed = {"code": f" {code[:3]} {code[3:]} "}
    assert visitor.post("/login/code", data=typed).headers["location"] == "/logs"
    assert visitor.is_in
    again = Visitor(server)
    again.sign_in(tenant.admin)
    assert "That code is wrong" in again.post("/login/code", data=typed).text


def test_tokens_need_a_code_and_of_many_who_send_one_only_one_succeeds(phone, admin, ask_token):
    refused = ask_token()
    assert (refused.status_code, "code" in refused.json()["errors"]) == (401, True)
    for code in (phone.code(), phone.recovery_codes[0].upper()):
        with ThreadPoolExecutor() as threads:
            statuses = [answer.status_code for answer in threads.map(ask_token, [code] * 3)]
        assert sorted(statuses) == [200, 401, 401]
    assert "9 recovery codes left" in admin.get("/second-factor").text


def test_guessing_waits_longer_each_time_and_a_reset_lifts_nothing(
    server, tenant, phone, ask_token
):
    assert [ask_token("0").status_code for _ in range(6)] == [401] * 5 + [429]
    colleague, visitor = Visitor(server, tenant.add_user("admin")), Visitor(server)
    made = colleague.post(f"/settings/users/{tenant.admin.id}/reset-link").text
    chosen = {"new_password1": PASSWORD, "new_password2": PASSWORD}
    assert visitor.post(re.search(r"/password/reset/[\w/-]+", made)[0], data=chosen).is_redirect
    visitor.sign_in(tenant.admin)
    assert "again in 1 min" in visitor.post("/login/code", data={"code": phone.code()}).text
    assert not visitor.is_in
    factor = SecondFactor.unscoped.filter(user=tenant.admin)
    factor.update(locked_until=timezone.now())
    assert ask_token("0").status_code == 401
    assert "again in 2 min" in ask_token(phone.code()).text
    factor.update(locked_until=timezone.now())
    assert ask_token(phone.code()).status_code == 200


def test_a_new_password_ends_a_sign_in_that_waits_for_its_code(server, tenant, admin, phone):
    visitor = Visitor(server)
    visitor.sign_in(tenant.admin)
    new = {"new_password1": "another long phrase", "new_password2": "another long phrase"}
    assert admin.post("/password", data={"old_password": PASSWORD, **new}).is_redirect
    assert visitor.post("/login/code", data={"code": phone.code()}).headers["location"] == "/login"
    assert not visitor.is_in


def test_requiring_one_closes_every_way_in_without_it(server, tenant, admin, ask_token):
    member, required = tenant.add_user("editor"), {"second_factor": "on"}
    visitor, tokens = Visitor(server, member), data(ask_token(user=member))
    assert "for yourself first" in admin.post("/settings/sign-in", data=required).text
    assert (visitor.is_in, still_work(server, tokens)) == (True, [True, True])
    Phone(admin)
    assert admin.post("/settings/sign-in", data=required).is_redirect
    assert (admin.is_in, visitor.is_in, still_work(server, tokens)) == (True, False, [False, False])
    assert ask_token(user=member).status_code == 403
    assert "required a second factor in" in admin.get("/logs/audit").text

    visitor = Visitor(server)
    visitor.sign_in(member)
    assert not visitor.is_in
    phone = Phone(visitor, "/login/code")
    assert visitor.is_in
    removed = visitor.post("/second-factor", data={"remove": "1", "code": phone.code()})
    assert (removed.headers["location"], visitor.is_in) == ("/login/code", False)
    assert Phone(visitor, "/login/code").secret != phone.secret


def test_removing_ones_own_takes_a_code(tenant, admin, phone, ask_token):
    assert admin.post(f"/settings/users/{tenant.admin.id}/reset-second-factor").status_code == 409
    assert "is wrong" in admin.post("/second-factor", data={"remove": "1", "code": "0"}).text
    assert ask_token().status_code == 401
    admin.post("/second-factor", data={"remove": "1", "code": phone.recovery_codes[0]})
    assert (admin.is_in, ask_token().status_code) == (True, 200)


def test_an_admin_resets_a_members_and_only_a_command_a_superadmins(
    server, tenant, admin, ask_token, monkeypatch
):
    monkeypatch.setattr("oktivo.ops.users.prepare_database", lambda: None)
    member, root = tenant.add_user("viewer"), tenant.add_user("admin", is_superadmin=True)
    for user, status in ((member, 302), (root, 403)):
        Phone(theirs := Visitor(server, user))
        assert admin.post(f"/settings/users/{user.id}/reset-second-factor").status_code == status
        if user is root:
            call_command("reset-second-factor", root.email.upper())
        assert (theirs.is_in, ask_token(user=user).status_code) == (False, 200)
    with pytest.raises(CommandError, match="has no second factor"):
        call_command("reset-second-factor", root.email)


def test_it_works_after_its_encryption_key_is_replaced(tmp_path):
    old, new = "A" * 43 + "=", "B" * 42 + "A="
    site = Installation(tmp_path, OKTIVO_ENCRYPTION_KEYS=old).copy_tables()
    made = site.succeed("setup", "--org", "Clinic", "--email", "a@example.com")
    sent = {"email": "a@example.com", "password": re.search(r"password +(\S+)\n", made)[1]}
    with site:
        visitor = Visitor(serving := site.serve())
        visitor.post("/login", data=sent)
        phone = Phone(visitor)
        serving.stop()
        site.env["OKTIVO_ENCRYPTION_KEYS"] = f"{new},{old}"
        assert "SecondFactor.sealed_secret: 1 resealed" in site.succeed("rotate-keys")
        site.env["OKTIVO_ENCRYPTION_KEYS"] = new
        assert Api(site.serve()).post("/auth/token", json={**sent, "code": phone.code()}).is_success
