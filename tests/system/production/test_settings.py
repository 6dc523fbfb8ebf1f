"""A bad setting is named, and a good set behind an https proxy is clean and works."""

import re
import subprocess
import sys

import httpx
import pytest

from tests.support.tenants import PASSWORD

PUBLIC = {"OKTIVO_PUBLIC_URL": "https://Tools.example.com/"}


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("DATABASE_URL", "localhost/oktivo", "must be a URL like postgres://"),
        ("DATABASE_URL", "postgres://me:hunter2/x@db/oktivo", "Percent-encode"),
        ("DATABASE_URL", "postgres://me:hunter2@db", "must name a database"),
        ("REDIS_URL", "db:6379", "must be a URL like redis://"),
        ("PUBLIC_URL", "https://example.com/oktivo", "only a scheme, a host"),
        ("LOG_RETENTION_DAYS", "0", "whole number from 1"),
        ("EMAIL_FROM", "Oktivo", "must be an email address"),
        ("DATA_DIR", f"{__file__}/data", "can read and write"),
    ],
)
def test_a_bad_setting_is_named_in_one_line_without_its_password(site, name, value, cause):
    site.env[f"OKTIVO_{name}"] = value
    [line] = site.fail("serve").splitlines()
    assert line.split()[0] == f"OKTIVO_{name}"
    assert cause in line
    assert "hunter2" not in line


def test_postgres_without_its_driver_names_the_extra(site):
    program = "import sys; sys.modules['psycopg'] = None; import oktivo.settings"
    env = site.env | {"OKTIVO_DATABASE_URL": "postgres://db/oktivo"}
    ended = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert "Install oktivo[postgres]" in ended.stderr


def test_the_sender_of_mail_can_be_set(site):
    site.env["OKTIVO_EMAIL_FROM"] = sender = "Harbour Clinic <tools@example.com>"
    assert f"DEFAULT_FROM_EMAIL = {sender!r}" in site.succeed("diffsettings")


def test_the_deployment_check_is_clean_with_an_https_url_and_a_mail_server(site):
    site.env |= PUBLIC
    assert "Set OKTIVO_EMAIL_URL" in site.fail("check", "--deploy", "--fail-level=WARNING")
    site.env["OKTIVO_EMAIL_URL"] = "smtp://127.0.0.1:2525"
    assert "no issues" in site.succeed("check", "--deploy", "--fail-level=WARNING")


def test_behind_an_https_proxy_people_sign_in_and_no_header_is_believed(tenant, site):
    serving = site.join_tests(**PUBLIC).serve()
    assert serving.url == "https://tools.example.com"
    address = serving.read(r"\(listening on (\S+)\)")
    with httpx.Client(base_url=f"http://{address}") as proxy:
        host = {"Host": "tools.example.com"}
        page = proxy.get("/login", headers=host)
        assert page.status_code == 200
        assert "max-age" in page.headers["Strict-Transport-Security"]
        assert "Secure" in page.headers["Set-Cookie"]
        form = {
            "email": tenant.admin.email,
            "password": PASSWORD,
            "csrfmiddlewaretoken": re.search(r'csrfmiddlewaretoken" value="(\w+)', page.text)[1],
        }
        browser = host | {"Cookie": page.headers["Set-Cookie"].split(";")[0]}
        for origin, status in (("http", 403), ("https", 302)):
            headers = browser | {"Origin": f"{origin}://tools.example.com"}
            assert proxy.post("/login", data=form, headers=headers).status_code == status

        direct = proxy.get("/login", headers={"X-Forwarded-Proto": "https"})
        assert direct.status_code == 200
        assert "Strict-Transport-Security" not in direct.headers
        assert proxy.get("/login", headers={"Host": "other.example.com"}).status_code == 400
        assert proxy.get("/healthz", headers={"Host": "10.0.0.7"}).status_code == 200
