"""Passwords, keys and people who leave, and two people in one form."""

import html
import re
import socket
import ssl

import kombu
import pytest
from django.core import mail as django_mail
from django.test import Client
from django.urls import reverse

from oktivo.accounts.access import Scope
from oktivo.accounts.models import ApiKey, User
from oktivo.accounts.selectors import get_customer
from oktivo.config.environment import read_redis_url
from oktivo.connections.selectors import list_connections
from oktivo.core.errors import Unavailable
from oktivo.jobs.models import Job
from oktivo.web.pages.account import views
from oktivo.web.tasks import mail_reset_link
from tests.support.browser import Site
from tests.support.mcp_server import Scripted, add_server
from tests.support.tenants import Api, data
from tools_app.models import Draft

ORIGIN, OTHER_ORIGIN = "http://127.0.0.1:9", "http://127.0.0.1:10"


def shown_in(response):
    """The hidden fields by which a form knows what it showed."""
    found = re.findall(r'name="([\w-]*shown)" value="([^"]*)"', response.text)
    assert found
    return {name: html.unescape(value) for name, value in found}


def test_without_a_mail_server_no_reset_link_is_printed(server, tenant, settings, capsys):
    asked = {"email": tenant.admin.email, "site": server.url}
    for method in ("GET", "POST"):
        assert "Ask an admin" in Site(server).request(method, "/password/reset", data=asked).text
    # A worker may lack the mail server that the web process has.
    settings.EMAIL_BACKEND = "django.core.mail.backends.console.EmailBackend"
    with pytest.raises(Unavailable):
        mail_reset_link(Job(payload=asked))
    assert "/password/reset" not in capsys.readouterr().out


def test_with_a_mail_server_only_an_account_gets_a_link(server, tenant, monkeypatch):
    # Run here, since the shared server's worker has no mail server.
    monkeypatch.setattr(views, "enqueue", lambda _, asked: mail_reset_link(Job(payload=asked)))
    for email in ("nobody@example.com", tenant.admin.email):
        answer = Client(headers={"host": "localhost"}).post("/password/reset", {"email": email})
        assert "Check your email" in answer.text
    [sent] = django_mail.outbox
    assert sent.to == [tenant.admin.email]
    assert Site(server).get(re.search(r"/password/reset/\S+", sent.body)[0]).status_code == 200


def test_a_reset_link_gives_nobody_more_than_they_have(server, tenant, site):
    root = tenant.add_user("admin", is_superadmin=True)
    off = tenant.add_user("viewer", is_active=False)
    for user, status in ((root, 403), (tenant.admin, 409), (off, 409)):
        assert site.post(f"/settings/users/{user.id}/reset-link").status_code == status
    editor = Site(server, tenant.add_user("editor"))
    assert editor.post(f"/settings/users/{tenant.admin.id}/reset-link").status_code == 403


def test_only_org_manage_reaches_the_signing_secret_and_alerts(tenant, site):
    routes = [("GET", "/signing-secret"), ("POST", "/signing-secret/rotate")]
    routes += [("GET", "/alerts"), ("PUT", "/alerts")]
    manager, rest = tenant.key([Scope.ORG_MANAGE]), tenant.key({*Scope} - {Scope.ORG_MANAGE})
    for route in routes:
        answers = [key.request(*route, json={}).status_code for key in (manager, rest)]
        assert answers == [200, 403], route
    form = site.get("/settings/keys/new").text
    assert all(f'value="{scope}"' in form for scope in Scope)


@pytest.mark.parametrize("change", ["removed", "moved", "demoted"])
def test_whoever_loses_access_loses_drafts_and_their_keys_are_named(
    server, tenant, site, agent, change
):
    editor = tenant.add_user("editor")
    theirs, path = Site(server, editor), f"/settings/users/{editor.id}"
    keys = []
    for name in ("Laptop", "Phone line"):
        made = theirs.post(f"/agents/{agent}/connect", data={"name": name})
        keys.append(Api(server, re.search(r"okt_[\w-]{40,}", made.text)[0]))
    theirs.get("/tools/new/client", follow_redirects=True)
    assert f"by {editor.email}" in site.get("/settings/keys").text
    assert "Phone line" in site.get(path).text

    sent = {"role": "editor", "customer": tenant.customer.id, "is_active": "on"}
    site.post(path, data=sent)
    assert Draft.unscoped.filter(user_id=editor.id).exists()
    sent |= {
        "removed": {"is_active": ""},
        "moved": {"customer": tenant.add_customer().id},
        "demoted": {"role": "viewer"},
    }[change]
    sent["revoke"] = ApiKey.unscoped.get(created_by=editor, name="Laptop").id
    assert "still work: Phone line" in site.post(path, data=sent, follow_redirects=True).text
    assert [key.get(f"/agents/{agent}/tools").status_code for key in keys] == [401, 200]
    assert not Draft.unscoped.filter(user_id=editor.id).exists()


def test_an_open_form_doesnt_bring_a_user_back_and_ended_sessions_stay_ended(server, tenant, site):
    user = tenant.add_user("editor")
    session, token, path = Site(server, user), tenant.signed_in(user), f"/settings/users/{user.id}"
    sent = {"role": "editor", "customer": tenant.customer.id, "is_active": "on"}
    opened = shown_in(site.get(path))
    site.post(path, data={**sent, "is_active": ""})
    assert site.post(path, data={**sent, **opened, "role": "viewer"}).status_code == 302
    user = User.unscoped.get(id=user.id)
    assert (user.role, user.is_active) == ("viewer", False)

    site.post(path, data=sent)
    assert session.get("/agents").status_code == 302
    assert token.get("/agents").status_code == 401
    assert Site(server, User.unscoped.get(id=user.id)).get("/agents").status_code == 200


def test_a_customers_form_keeps_others_changes_and_asks_before_replacing_one(tenant, site):
    path = f"/settings/customers/{tenant.customer.id}"
    sent = {"name": tenant.customer.name, "dynamic_tools": "on", "ivr_call_transfer": "on"}
    opened = shown_in(site.get(path))
    site.post(path, data={**sent, "dynamic_tools": ""})
    site.post(path, data={**sent, **opened, "name": "Quay"})
    stored = get_customer(tenant.actor, tenant.customer.id)
    assert (stored.name, stored.features) == ("Quay", ["ivr_call_transfer"])

    refused = site.post(path, data={**sent, **opened, "name": "Dock"})
    assert "Someone else changed this" in refused.text
    site.post(path, data={"name": "Dock", "ivr_call_transfer": "on", **shown_in(refused)})
    assert get_customer(tenant.actor, tenant.customer.id).name == "Dock"


def test_the_alerts_form_keeps_an_address_that_was_set_meanwhile(site, api):
    opened = shown_in(site.get("/settings/alerts"))
    data(api.put("/alerts", json={"email": "ops@example.com"}))
    site.post("/settings/alerts", data={**opened, "email": "", "url": ORIGIN})
    stored = data(api.get("/alerts"))
    assert (stored["email"], stored["urlOrigin"]) == ("ops@example.com", ORIGIN)


def test_a_connections_form_keeps_others_origins_owner_and_secrets(tenant, site, api):
    auth = {"type": "api_key", "token": "first-token", "secrets": {"old": "1"}}
    fields = {"name": "CRM", "origins": [ORIGIN, OTHER_ORIGIN], "auth": auth}
    connection_id = data(api.post("/connections", json=fields))["connectionId"]
    path = f"/integrations/{connection_id}"
    sent = {
        **shown_in(site.get(path)),
        **{"name": "Diary", "origins": f"{ORIGIN}\r\n{OTHER_ORIGIN}", "customer": ""},
        **{"auth-type": "api_key", "auth-header_name": "X-API-Key"},
        **{"auth-secret_name": "old", "auth-secret_value": ""},
    }
    auth = {"headerName": "X-Key", "secrets": {"old": None, "new": "2"}}
    theirs = {"origins": [ORIGIN], "customerUID": tenant.customer.id, "auth": auth}
    data(api.patch(f"/connections/{connection_id}", json=theirs))

    assert "where this credential goes" in site.post(path, data={**sent, "auth-token": "t2"}).text
    assert site.post(path, data=sent).status_code == 302
    stored = list_connections(tenant.actor).get()
    assert (stored.name, stored.origins) == ("Diary", [ORIGIN])
    assert stored.customer_id == tenant.customer.id
    auth = stored.open().auth
    assert (auth.token, auth.header_name, auth.secrets) == ("first-token", "X-Key", {"new": "2"})


def test_an_mcp_servers_form_keeps_headers_that_were_set_meanwhile(site, api):
    with Scripted() as remote:
        server_id = add_server(api, remote.url, tools=[])["serverId"]
        path = f"{reverse('mcp:connection')}?id={server_id}"
        sent = {**shown_in(site.get(path)), "url": remote.url, "auth-type": "none"}
        headers = [{"key": "X-Team", "value": "desk"}]
        theirs = data(api.patch(f"/mcp-servers/{server_id}", json={"headers": headers}))
        assert site.post(path, data={**sent, "name": "Diary"}).status_code == 302
    stored = data(api.get(f"/mcp-servers/{server_id}"))
    assert (stored["name"], stored["headers"]) == ("Diary", theirs["headers"])


def test_only_the_import_routes_take_a_large_body(server, api, site, agent):
    def status(method, path):
        """Of a request that only announces its body."""
        with socket.create_connection(("127.0.0.1", server.port), timeout=30) as wire:
            head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
            head += f"Authorization: Bearer {api.token}\r\n"
            head += f"Cookie: sessionid={site.cookies['sessionid']}\r\n"
            wire.sendall(f"{head}Content-Length: 3000000\r\n\r\n".encode())
            return int(wire.recv(100).split()[1])

    assert status("POST", "/api/v1/shared-tools/import/openapi") == 100
    assert status("POST", "/tools/import/openapi") == 100
    assert status("PUT", "/api/v1/shared-tools/import/openapi") == 413
    for named in ("runners", "conversations"):
        assert status("PUT", f"/api/v1/agents/{agent}/{named}/openapi") == 413
    assert status("POST", "/integrations/openapi") == 413


def test_only_those_who_may_change_an_agent_see_its_secret_variables(server, tenant, api, site):
    secret = {"api_key": "hunter2-a", "crm": {"password": "hunter2-b"}, "pass_on": "hunter2-c"}
    agent = api.add_agent(variables={**secret, "branch": "north"})
    api.add_tool(ORIGIN, agent, headers=[{"key": "Authorization", "value": "Bearer {{pass_on}}"}])
    data(api.post(f"/agents/{agent}/versions"))
    viewer = tenant.add_user("viewer")
    pages, reader = Site(server, viewer), tenant.key([Scope.AGENTS_READ])
    for client in (pages, tenant.signed_in(viewer), reader):
        assert "north" in client.get(f"/agents/{agent}", follow_redirects=True).text
        for path in ("/agents", f"/agents/{agent}", f"/agents/{agent}/versions"):
            assert "hunter2" not in client.get(path, follow_redirects=True).text
    assert "hunter2-a" in site.get(f"/agents/{agent}", follow_redirects=True).text
    sent_back = data(api.put(f"/agents/{agent}", json=data(reader.get(f"/agents/{agent}"))))
    assert sent_back["variables"] == {**secret, "branch": "north"}


def test_an_erasure_is_audited_without_what_was_erased(api, agent, site):
    data(api.delete(f"/agents/{agent}/conversations/14155550100"))
    trail = site.get("/logs/audit?about=conversation").text
    assert "erased a conversation of" in trail
    assert "14155550100" not in trail


@pytest.mark.parametrize(
    ("query", "checks"),
    [("", True), ("?ssl_ca_certs=/etc/ca.pem", True), ("?ssl_cert_reqs=CERT_NONE", False)],
)
def test_a_redis_certificate_is_checked_unless_the_url_says_not_to(monkeypatch, query, checks):
    monkeypatch.setenv("OKTIVO_REDIS_URL", f"rediss://:p%40ss@127.0.0.1:9/0{query}")
    broker = kombu.Connection(read_redis_url())
    assert broker.ssl["ssl_cert_reqs"] == (ssl.CERT_REQUIRED if checks else ssl.CERT_NONE)
    assert (broker.ssl["ssl_check_hostname"], broker.password) == (checks, "p@ss")
