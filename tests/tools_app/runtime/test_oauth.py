from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.support.endpoint import Answer, Endpoint
from tests.support.servers import wait_for


@pytest.fixture
def issuer():
    with Endpoint() as issuer:
        issuer.lifetime = 3600
        issuer.handler = lambda _: Answer(
            {"access_token": f"access-token-{len(issuer.requests)}", "expires_in": issuer.lifetime},
            delay=0.05,
        )
        yield issuer


@pytest.fixture
def add(api, agent, endpoint, issuer):
    def add(**auth):
        client = {"clientId": "my id", "clientSecret": f"s3:cret-{agent}", "scope": "a b"}
        auth = {"type": "oauth2", "tokenUrl": issuer.url, **client, **auth}
        return api.add_tool(endpoint.url, agent, auth=auth)

    return add


def tokens(endpoint):
    return [request.headers["Authorization"][-1] for request in endpoint.requests]


def test_ten_callers_after_expiry_share_one_fetch(add, api, agent, endpoint, issuer, clock):
    add()
    issuer.lifetime = "60"
    api.invoke(agent)
    issuer.lifetime = 3600
    clock.advance(60)
    with ThreadPoolExecutor(10) as pool:
        assert all(pool.map(lambda _: api.invoke(agent)["success"], range(10)))
    assert (len(issuer.requests), tokens(endpoint)) == (2, ["1"] + ["2"] * 10)
    assert issuer.requests[0].body == b"grant_type=client_credentials&scope=a+b"


def test_a_token_is_renewed_ahead_of_its_expiry_and_no_caller_waits_for_that(
    add, api, agent, endpoint, issuer, clock
):
    add()
    api.invoke(agent)
    release = Event()
    issuer.handler = lambda _: release.wait(20) and Answer({"access_token": "access-token-2"})
    clock.advance(2800)
    assert api.invoke(agent)["success"]
    assert tokens(endpoint) == ["1", "1"]
    release.set()
    wait_for(lambda: api.invoke(agent) and tokens(endpoint)[-1] == "2")
    assert len(issuer.requests) == 2


def test_a_401_gets_one_new_token_and_one_retry(add, api, agent, endpoint, issuer):
    add(clientAuth="body")
    endpoint.handler = lambda request: Answer({"bad": request.headers["Authorization"]}, status=401)
    result = api.invoke(agent)
    assert (result["result"]["error"], tokens(endpoint)) == ("TOOL_UNAVAILABLE", ["1", "2"])
    assert "access-token" not in str([result, api.log(result)])
    assert issuer.requests[0].headers["Authorization"] is None
    assert b"client_id=my+id&client_secret=s3%3Acret" in issuer.requests[0].body


def test_without_a_token_nothing_is_sent(add, api, agent, endpoint, issuer):
    add()
    issuer.reply({"error": "invalid_client"}, status=401)
    result = api.invoke(agent)
    assert (result["outcome"], result["error"]) == ("failed", "integration_unavailable")
    assert ("invalid_client" in result["result"]["detail"], endpoint.requests) == (True, [])


def test_a_new_token_server_needs_the_secret_again(add, api, endpoint):
    moved = api.patch(f"/shared-tools/{add()['toolId']}", json={"auth": {"tokenUrl": endpoint.url}})
    assert "auth.clientSecret" in moved.json()["errors"]
