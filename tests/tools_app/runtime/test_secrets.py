"""No secret reaches a log, a result, or an origin that it wasn't saved for."""

import pytest

from oktivo.connections.models import Connection
from tests.support.endpoint import Answer, Endpoint
from tests.support.servers import Server
from tests.support.tenants import INTERNAL, Api, data, schema

KEY = 'sk/live+ab"c&12345678'
CORE = "12345678"


def echo(status):
    def answer(request):
        seen = {"target": request.target, "body": request.body.decode(), **dict(request.headers)}
        return Answer(seen, status=status)

    return answer


@pytest.mark.parametrize("status", [200, 401, 422])
@pytest.mark.parametrize(
    "fields",
    [
        {"auth": {"type": "bearer", "token": KEY}},
        {"auth": {"type": "api_key", "token": KEY, "queryName": "k"}},
        {"auth": {"type": "basic", "username": KEY, "password": ""}},
        {
            "auth": {"secrets": {"k": KEY}},
            "path": "/{{secrets.k}}",
            "fixedParams": {"k": "{{secrets.k}}"},
        },
        {"headers": [{"key": "X-User", "value": "{{user.auth_token}}"}]},
    ],
)
def test_an_echoed_secret_appears_nowhere(api, agent, endpoint, fields, status):
    endpoint.handler = echo(status)
    tool = api.add_tool(endpoint.url, agent, **fields)
    user = {"auth_token": KEY} if "headers" in fields else {}
    result = api.invoke(agent, user=user)
    tested = api.post(f"/shared-tools/{tool['toolId']}/test", json={"user": user}).json()

    shown = str([tool, result, tested, api.get("/dynamic-tool-logs").text])
    assert "[redacted]" in str(result)
    assert CORE not in shown
    assert "c2svbGl2ZS" not in shown  # as Basic sends it


def test_what_get_returns_can_be_put_back_and_the_key_still_works(api, agent, endpoint):
    auth = {"type": "bearer", "token": KEY, "secrets": {"pin": "9"}}
    headers = [{"key": "X-Pin", "value": "{{secrets.pin}}"}]
    route = (
        f"/shared-tools/{api.add_tool(endpoint.url, agent, auth=auth, headers=headers)['toolId']}"
    )
    before = data(api.get(route))

    assert data(api.put(route, json=before)) == before
    data(api.put(route, json={**before, "toolDescription": "New"}))

    log = api.log(api.invoke(agent))
    sent = endpoint.requests[0].headers
    assert (sent["Authorization"], sent["X-Pin"]) == (f"Bearer {KEY}", "9")
    assert log["request"]["headers"]["X-Pin"] == "[redacted]"


@pytest.mark.parametrize("token", ["hunter2", "k9x2q", "pa$$wd"])
def test_a_short_secret_that_is_no_word_or_number_is_masked_too(api, agent, endpoint, token):
    api.add_tool(endpoint.url, agent, auth={"type": "bearer", "token": token})
    endpoint.reply({"seen": f"Bearer {token}"})
    result = api.invoke(agent)
    assert result["result"] == api.log(result)["result"] == {"seen": "Bearer [redacted]"}


def test_a_short_password_does_not_mangle_results(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, auth={"type": "basic", "username": "bob", "password": "x"})
    endpoint.reply({"text": "next box for bob"})
    assert api.invoke(agent)["result"] == {"text": "next box for bob"}


@pytest.mark.parametrize(
    ("auth", "field"),
    [({"type": "bearer", "token": KEY}, "auth.token"), ({"secrets": {"k": KEY}}, "auth.secrets.k")],
)
def test_a_new_origin_needs_the_secret_again(api, endpoint, auth, field):
    tool = api.add_tool(endpoint.url, auth=auth)
    route = f"/shared-tools/{tool['toolId']}"
    with Endpoint() as other:
        moved = {"baseUrl": other.url}
        assert field in api.patch(route, json=moved).json()["errors"]
        verified = api.post("/dynamic-tools/verify", json={"toolId": tool["toolId"], **moved})
        assert field in verified.json()["errors"]
        assert other.requests == []
        data(api.patch(route, json={"baseUrl": f"{endpoint.url}/v2"}))
        data(api.patch(route, json={**moved, "auth": auth}))


def test_a_connection_serves_only_its_origins(api, agent, endpoint):
    fields = {
        "name": "CRM",
        "origins": [f"{endpoint.url}/v1"],
        "auth": {"type": "bearer", "token": KEY},
    }
    connection = data(api.post("/connections", json=fields))
    route, attach = (
        f"/connections/{connection['connectionId']}",
        {"connectionId": connection["connectionId"]},
    )
    assert CORE not in api.get(route).text
    api.add_tool(endpoint.url, agent, **attach)

    with Endpoint() as other:
        elsewhere = {"toolName": "b", "toolDescription": "b", "baseUrl": other.url, **attach}
        assert "connectionId" in api.post("/shared-tools", json=elsewhere).json()["errors"]
        assert "auth.token" in api.patch(route, json={"origins": [other.url]}).json()["errors"]

        data(api.patch(route, json={"auth": {"token": "second-secret"}}))
        api.invoke(agent)
        assert endpoint.requests[0].headers["Authorization"] == "Bearer second-secret"

        # An earlier release let a connection lose an origin that a tool used.
        stored = Connection.unscoped.filter(id=connection["connectionId"])
        stored.update(origins=[other.url])
        data(api.patch(route, json={"auth": {"token": "third-secret"}}))
        assert (api.invoke(agent)["error"], len(endpoint.requests)) == ("blocked_url", 1)

    in_use = api.delete(route)
    assert (in_use.status_code, "book" in in_use.json()["message"]) == (409, True)


def test_sensitive_parameters_are_sent_but_never_logged(api, agent, endpoint):
    endpoint.handler = echo(200)
    parameters = schema(pin="string", name="string")
    api.add_tool(
        endpoint.url, agent, parameterSchema=parameters, sensitiveParams=["pin"], path="/?p={{pin}}"
    )
    result = api.invoke(agent, {"pin": "Q481", "name": "Ada"})
    api.invoke(agent, {"pin": "Q481", "name": 5})
    api.invoke(agent, '{"pin": "Q481"')
    api.invoke(agent, {"pin": "Q481"}, "misspelt")

    assert result["result"]["target"] == "/?p=Q481"
    assert api.log(result)["arguments"] == {"pin": "[redacted]", "name": "Ada"}
    assert "Q481" not in api.get("/dynamic-tool-logs").text


def test_without_log_bodies_only_the_outline_is_logged(api, agent, endpoint):
    endpoint.handler = echo(500)
    parameters = schema(name="string")
    api.add_tool(endpoint.url, agent, parameterSchema=parameters, logBodies=False, path="/{{name}}")
    log = api.log(api.invoke(agent, {"name": "Lovelace"}))
    assert (log["response"]["status"], log["request"]["url"]) == (500, endpoint.url + "/{{name}}")
    assert "Lovelace" not in str(log)


def test_the_vault_gives_each_user_their_own_credential(api, tenant, agent, endpoint):
    endpoint.handler = echo(200)
    headers = [{"key": "X-Calendar", "value": "{{user.creds.calendar}}"}]
    api.add_tool(endpoint.url, agent, headers=headers)
    route = f"/customers/{tenant.customer.id}/users/{{}}/credentials/calendar"
    data(api.put(route.format("ada"), json={"value": KEY, "origins": [endpoint.url]}))
    data(api.put(route.format("eve"), json={"value": KEY, "origins": ["https://example.com"]}))

    result = api.invoke(agent, user={"id": "ada"})
    assert endpoint.requests[0].headers["X-Calendar"] == KEY
    assert CORE not in str([result, api.log(result)])

    data(api.delete(route.format("ada")))
    for user in ({"id": "ada"}, {"id": "eve"}, {}):
        assert api.invoke(agent, user=user)["error"] == "integration_unavailable"
    assert len(endpoint.requests) == 1


def test_an_agent_server_gets_the_secret_and_its_report_is_scrubbed(api, server, agent, endpoint):
    auth = {"type": "bearer", "token": KEY}
    tool = api.add_tool(endpoint.url, agent, auth=auth, sensitiveParams=["pin"])
    internal = Api(server)
    [whole] = data(internal.get(f"/internal/agent-tools/{agent}", headers=INTERNAL))
    assert (whole["auth"], whole["baseUrl"]) == (auth, endpoint.url)

    report = {
        "toolId": tool["toolId"],
        "agentId": agent,
        "success": False,
        "url": f"{endpoint.url}/?api_key=users-own-{CORE}&day=1",
        "requestHeaders": {"Authorization": f"Bearer {KEY}", "Cookie": "a=b"},
        "requestBody": '{"pin": "Q481"}',
        "responseStatus": 401,
        "responseBody": {"error": f"{KEY} or users-own-{CORE} is wrong"},
        "error": f"Bad key {KEY}",
    }
    log = api.log(data(internal.post("/internal/dynamic-tool-logs", json=report, headers=INTERNAL)))
    assert (log["outcome"], log["toolName"]) == ("failed", "book")
    assert log["request"]["url"].endswith("?api_key=[redacted]&day=1")
    assert not any(secret in str(log) for secret in (CORE, "Q481", "a=b"))


def test_the_guard_names_its_setting_and_that_advice_cures_it(api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    target = f"127.0.0.1:{endpoint.port}"
    fields = {"toolName": "other", "toolDescription": "x", "baseUrl": endpoint.url}

    with Server(OKTIVO_ALLOWED_TARGETS="", OKTIVO_INTERNAL_SECRET="") as guarded:
        client = Api(guarded, api.token)
        message = client.post("/shared-tools", json=fields).json()["message"]
        assert "OKTIVO_ALLOWED_TARGETS" in message
        assert target in message
        assert (client.invoke(agent)["error"], endpoint.requests) == ("blocked_url", [])
        unset = client.get(f"/internal/agent-tools/{agent}", headers={"x-api-secret": ""})
        assert unset.status_code == 401

    with Server(OKTIVO_ALLOWED_TARGETS=target) as cured, Endpoint() as other:
        client = Api(cured, api.token)
        assert client.invoke(agent)["success"]
        assert (
            client.post("/shared-tools", json={**fields, "baseUrl": other.url}).status_code == 400
        )


def test_an_echoed_secret_is_not_saved_for_another_tool(api, agent, endpoint):
    endpoint.handler = echo(200)
    auth = {"type": "bearer", "token": KEY}
    api.add_tool(endpoint.url, agent, auth=auth, saveFields={"seen": "Authorization"})
    api.add_tool(endpoint.url, agent, toolName="next", fixedParams={"a": "{{saved.seen}}"})
    for name in ("book", "next"):
        api.invoke(agent, toolName=name, conversationId="c")
    assert endpoint.requests[1].json() == {"a": "Bearer [redacted]"}


def test_a_key_in_a_user_name_is_not_revealed_by_a_new_password(api, endpoint):
    tool = api.add_tool(endpoint.url, auth={"type": "basic", "username": KEY, "password": ""})
    response = api.patch(f"/shared-tools/{tool['toolId']}", json={"auth": {"password": "longer"}})
    assert (response.status_code, CORE in response.text) == (400, False)


@pytest.mark.parametrize(
    "fields",
    [
        {"path": "/?api_key={{key}}"},
        {"fixedParams": {"api_key": "{{key}}"}},
        {"headers": [{"key": "X-Clinic-Key", "value": "{{key}}"}]},
    ],
)
def test_a_variable_that_is_sent_as_a_credential_is_masked(api, agent, endpoint, fields):
    endpoint.handler = echo(200)
    api.add_tool(endpoint.url, agent, **fields)
    result = api.invoke(agent, variables={"key": KEY})
    assert CORE not in str([result, api.log(result)])


def test_a_cut_leaves_no_part_of_a_sensitive_value(api, agent, endpoint):
    api.add_tool(
        endpoint.url, agent, parameterSchema=schema(card="string"), sensitiveParams=["card"]
    )
    endpoint.reply(body=f"{'x' * 290} 4111222233334444", status=500)
    assert "41112222" not in str(api.log(api.invoke(agent, {"card": "4111222233334444"})))


@pytest.mark.parametrize(
    "fields",
    [
        {"fixedParams": {"api_key": f"k-{CORE}"}},
        {"bodyTemplate": f'{{"auth": {{"client_secret": "k-{CORE}"}}}}'},
        {"bodyType": "form", "bodyTemplate": f"a=1&token=k-{CORE}"},
    ],
)
def test_a_key_typed_into_a_body_is_masked(api, agent, endpoint, fields):
    endpoint.handler = echo(200)
    assert CORE not in str(api.add_tool(endpoint.url, agent, **fields))
    result = api.invoke(agent)
    assert CORE in endpoint.requests[0].body.decode()
    assert CORE not in str([result, api.log(result)])


def test_a_part_of_a_sensitive_value_is_sent_but_not_logged(api, agent, endpoint):
    patient = {"type": "object", "properties": {"code": {"type": "string"}}}
    api.add_tool(
        endpoint.url,
        agent,
        path="/patients/{{patient.code}}",
        parameterSchema=schema("patient", patient=patient),
        sensitiveParams=["patient"],
    )
    result = api.invoke(agent, {"patient": {"code": "zq"}})
    assert endpoint.requests[0].target == "/patients/zq"
    log = api.log(result)
    assert log["outcome"] == "succeeded"
    assert "zq" not in str([log["request"], log["arguments"]])


def test_a_rule_reads_a_fixed_parameter_and_a_missing_one_sends_nothing(api, agent, endpoint):
    api.add_tool(
        endpoint.url,
        agent,
        fixedParams={"branch": "{{town}}"},
        requires=[{"rule": "{{branch}} == 'Leeds'", "otherwise": "Only Leeds takes bookings"}],
    )
    calls = [{"town": "York"}, {}, {"town": "Leeds"}]
    assert [api.invoke(agent, variables=each)["success"] for each in calls] == [False, False, True]
    assert [request.json() for request in endpoint.requests] == [{"branch": "Leeds"}]
