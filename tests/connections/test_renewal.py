import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from oktivo.connections.actions import finish_sign_in
from oktivo.connections.encryption import encrypted_columns
from oktivo.connections.models import Connection, TokenSet
from oktivo.connections.token_store import TokenValues, purge_tokens
from tests.support.browser import Site
from tests.support.endpoint import Answer, Endpoint
from tests.support.issuers import Issuer
from tests.support.servers import Server, wait_for
from tests.support.sites import Site as Installation
from tests.support.tenants import Api, data
from tools_app.models import Tool
from tools_app.renewals import renew_idle_tokens


@pytest.fixture
def issuer():
    with Issuer() as running:
        yield running


@pytest.fixture
def seed():
    return f"refresh-{secrets.token_hex(8)}"


@pytest.fixture
def connection(api, tenant, agent, endpoint, issuer, seed):
    """The route of a signed-in connection, which the agent's tool uses."""
    owner = {"customerUID": tenant.customer.id}
    fields = {"name": "Diary", "origins": [endpoint.url], "auth": issuer.auth(seed), **owner}
    connection_id = data(api.post("/connections", json=fields))["connectionId"]
    api.add_tool(endpoint.url, agent, connectionId=connection_id, **owner)
    return f"/connections/{connection_id}"


def stored(connection):
    key = Connection.unscoped.get(id=connection.rpartition("/")[2]).token_key
    return TokenSet.unscoped.filter(id=key)


def status(api, connection):
    return data(api.get(connection))["status"]


def refuse(endpoint, token):
    endpoint.handler = lambda got: Answer(
        status=401 if got.headers["Authorization"] == f"Bearer {token}" else 200
    )


def test_racing_processes_share_each_refresh(
    api, second_api, agent, endpoint, issuer, seed, connection
):
    issuer.handler = lambda got: replace(issuer.rotate(got), delay=0.1)
    for expected in ([seed], [seed, f"{seed}+"]):
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(lambda each: each.invoke(agent)["success"], [api, second_api] * 4))
        assert issuer.spent == expected
        refuse(endpoint, f"{seed}-access")


def test_a_restart_goes_on_with_the_new_token_but_a_kill_never_resends_one(
    api, agent, endpoint, issuer, seed, connection
):
    api.invoke(agent)
    refuse(endpoint, f"{seed}-access")
    issuer.handler = lambda got: replace(issuer.rotate(got), delay=60)
    with Server() as doomed, ThreadPoolExecutor() as pool:
        pool.submit(Api(doomed, api.token).invoke, agent)
        wait_for(lambda: len(issuer.spent) == 2)
        doomed.kill()
    stored(connection).update(leased_until=timezone.now())
    assert api.invoke(agent)["error"] == "integration_unavailable"
    assert (issuer.spent, status(api, connection)) == ([seed, f"{seed}+"], "needs_sign_in")


def test_a_server_that_is_stopping_keeps_the_token_on_its_way(
    api, agent, endpoint, issuer, seed, connection
):
    api.invoke(agent)
    stored(connection).update(renew_at=timezone.now())
    issuer.handler = lambda got: replace(issuer.rotate(got), delay=0.6)
    with Server() as stopping:
        assert Api(stopping, api.token).invoke(agent)["success"]
        wait_for(lambda: len(issuer.spent) == 2)
    refuse(endpoint, f"{seed}-access")
    assert api.invoke(agent)["success"]
    assert issuer.spent == [seed, f"{seed}+"]


@pytest.mark.parametrize(("rotates", "after"), [(True, "needs_sign_in"), (False, "ready")])
def test_after_a_lost_reply_only_a_reusable_token_is_sent_again(
    api, agent, issuer, connection, rotates, after
):
    answer = {"access_token": "short-lived", "expires_in": 0}
    answers = [
        Answer({**answer, "refresh_token": "next"} if rotates else answer),
        Answer(drop=True),
    ]
    issuer.handler = lambda _: answers.pop(0) if answers else Answer(answer)
    assert [api.invoke(agent)["success"] for _ in range(3)] == [True, not rotates, not rotates]
    assert status(api, connection) == after
    assert not rotates or len(issuer.requests) == 2


def test_an_outage_doesnt_end_a_sign_in(api, agent, issuer, connection):
    issuer.reply({"error": "invalid_grant"}, status=503)
    assert api.invoke(agent)["error"] == "integration_unavailable"
    assert status(api, connection) == "ready"
    issuer.handler = issuer.rotate
    assert api.invoke(agent)["success"]


def test_a_revoked_grant_alerts_once_and_shows_to_its_own_customer(
    api, second_api, tenant, site, agent, endpoint, issuer, seed, connection
):
    issuer.reply({"error": "invalid_grant", "error_description": f"{seed} is gone"}, status=400)
    with Endpoint() as hook:
        data(api.put("/alerts", json={"url": hook.url}))
        results = [each.invoke(agent) for each in (api, second_api) * 4]

        def alerts():
            return [got.json() for got in hook.requests]

        assert "Diary for Harbour Clinic needs a new sign-in" in wait_for(alerts)[0]["text"]
        assert "[redacted] is gone" in results[0]["result"]["detail"]
        assert (len(issuer.requests), endpoint.requests) == (1, [])
        assert status(api, connection) == "needs_sign_in"
        other = Site(tenant.server, tenant.add_user("editor", tenant.add_customer()))
        assert ["Reconnect" in each.get("/").text for each in (site, other)] == [True, False]
        assert len(alerts()) == 1
    issuer.handler = issuer.rotate
    changed = api.patch(connection, json={"auth": {"refreshToken": f"new-{seed}"}})
    assert (data(changed)["status"], api.invoke(agent)["success"]) == ("ready", True)
    assert "Reconnect" not in site.get("/").text


def test_a_new_client_secret_keeps_the_sign_in(api, agent, issuer, seed, connection):
    api.invoke(agent)
    data(api.patch(connection, json={"auth": {"clientSecret": "another-secret"}}))
    assert api.invoke(agent)["success"]
    assert issuer.spent == [seed, f"{seed}+"]


def test_a_token_is_renewed_between_calls(api, second_api, agent, endpoint, seed, connection):
    api.invoke(agent)
    stored(connection).update(renew_at=timezone.now())
    renew_idle_tokens()
    wait_for(lambda: stored(connection).get().renew_at > timezone.now())
    second_api.invoke(agent)
    assert endpoint.requests[-1].headers["Authorization"] == f"Bearer {seed}+-access"


def test_tokens_are_masked_encrypted_and_erased(api, agent, endpoint, seed, connection):
    endpoint.handler = lambda got: Answer({"echo": got.headers["Authorization"]})
    result, tokens = api.invoke(agent), stored(connection)
    assert seed not in str([result, api.log(result), api.get(connection).text, tokens.values()[0]])
    assert (TokenSet, "sealed_tokens") in list(encrypted_columns())
    tokens.update(used_at=timezone.now() - timedelta(days=2))
    data(api.patch(connection, json={"auth": {"type": "bearer", "token": "fixed"}}))
    purge_tokens()
    assert tokens.exists(), "The replacement can still be undone"
    Connection.unscoped.get(id=connection.rpartition("/")[2]).replaced_secrets.all().delete()
    purge_tokens()
    assert not tokens.exists()


def test_retry_after_is_honoured(api, agent, issuer, connection):
    times = []

    def busy_once(got):
        times.append(time.monotonic())
        is_first = len(times) == 1
        return Answer(status=503, headers={"Retry-After": "1"}) if is_first else issuer.rotate(got)

    issuer.handler = busy_once
    assert api.invoke(agent)["success"]
    assert times[1] - times[0] >= 1


def test_a_copy_of_a_tool_shares_its_sign_in(api, tenant, site, agent, endpoint, issuer, seed):
    tool_id = api.add_tool(endpoint.url, auth=issuer.auth(""))["toolId"]
    own = Tool.unscoped.get(id=tool_id).connection
    tokens = TokenValues("first-access", seed, lifetime=0)
    finish_sign_in(tenant.actor, connection_id=own.id, auth=own.open().auth, tokens=tokens)
    copy_id = site.post(f"/tools/{tool_id}/duplicate").headers["location"].partition("id=")[2]
    for each in (tool_id, copy_id):
        name = data(api.patch(f"/shared-tools/{each}", json={"isActive": True}))["toolName"]
        data(api.post(f"/agents/{agent}/linked-tools", json={"toolId": each}))
        assert api.invoke(agent, toolName=name)["success"]
    assert issuer.spent == [seed]


def test_a_sign_in_outlasts_a_change_of_the_encryption_key(tmp_path, endpoint, issuer, seed):
    old, new = "A" * 43 + "=", "B" * 42 + "A="
    settings = {"OKTIVO_ENCRYPTION_KEYS": old, "OKTIVO_ALLOWED_TARGETS": "127.0.0.1"}
    site = Installation(tmp_path, **settings)
    key = site.set_up()["apiKey"]
    with site:
        api = Api(serving := site.serve(), key)
        api.add_tool(endpoint.url, agent := api.add_agent(), auth=issuer.auth(seed))
        assert api.invoke(agent)["success"]
        serving.stop()
        site.env["OKTIVO_ENCRYPTION_KEYS"] = f"{new},{old}"
        assert "TokenSet.sealed_tokens: 1 resealed" in site.succeed("rotate-keys")
        site.env["OKTIVO_ENCRYPTION_KEYS"] = new
        refuse(endpoint, f"{seed}-access")
        assert Api(site.serve(), key).invoke(agent)["success"]
    assert issuer.spent == [seed, f"{seed}+"]
