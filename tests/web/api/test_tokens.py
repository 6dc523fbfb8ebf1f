from axes.models import AccessAttempt

from oktivo.accounts.actions import save_password
from tests.support.tenants import PASSWORD, Api, data


def test_a_password_buys_tokens_that_end_when_it_changes(server, tenant):
    anyone, admin = Api(server), tenant.admin
    sign_in = {"email": f" {admin.email.upper()}", "password": PASSWORD}
    assert anyone.post("/auth/token", json={**sign_in, "password": "wrong"}).status_code == 401
    tokens = data(anyone.post("/auth/token", json=sign_in))
    refresh = {"refresh": tokens["refresh"]}
    renewed = Api(server, data(anyone.post("/auth/refresh", json=refresh))["access"])
    assert renewed.get("/agents").status_code == 200
    assert Api(server, tokens["refresh"]).get("/agents").status_code == 401

    admin.set_unusable_password()
    save_password(admin)
    assert renewed.get("/agents").status_code == 401
    assert anyone.post("/auth/refresh", json=refresh).status_code == 401


def test_guessing_locks_the_account_and_no_guess_is_stored(server, tenant):
    anyone, email = Api(server), tenant.admin.email
    guess = f'{{"email": "{email}", "password": "a-near-miss"}}'
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    assert anyone.post("/auth/token", content=guess, headers=as_curl_sends_it).status_code == 401
    attempts = AccessAttempt.objects.filter(username=email)
    assert "a-near-miss" not in str(attempts.values().get())

    attempts.update(failures_since_start=10)
    assert (
        anyone.post("/auth/token", json={"email": email, "password": PASSWORD}).status_code == 429
    )
