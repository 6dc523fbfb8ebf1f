from tests.support.tenants import data, schema
from tests.support.tools import NEW_TOKEN, TOKEN, bearer, route

ORDER = schema("id", id="string", note="string")


def check(api, tool, **changes):
    return data(api.post(f"{route(tool)}/check", json={"changes": changes}))


def reasons(findings):
    return [finding["reason"] for finding in findings]


def test_a_check_names_the_calls_that_would_be_refused_and_does_nothing(api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, parameterSchema=ORDER)
    bare = api.invoke(agent, {"id": "1"})
    api.invoke(agent, {"id": "2", "note": "Late"})
    assert api.invoke(agent, {})["error"] == "invalid_arguments"

    report = check(api, tool, parameterSchema={**ORDER, "required": ["id", "note"]})
    assert (report["checked"], report["unaffected"]) == (3, 2)
    [refused] = report["refused"]
    assert refused["logId"] == bare["logId"]
    assert refused["reason"].startswith("note: ")
    assert (len(endpoint.requests), data(api.get(route(tool)))["revision"]) == (2, 1)
    assert check(api, tool, toolDescription="Reworded")["unaffected"] == 3
    assert api.post(f"{route(tool)}/check", json={"changes": {"method": "NO"}}).status_code == 400


def test_a_changed_request_is_shown_masked_with_stand_ins_for_server_values(api, agent, endpoint):
    tool = api.add_tool(
        endpoint.url,
        agent,
        path="/v1/{{user.id}}/{{id}}",
        parameterSchema=ORDER,
        auth={**bearer(), "secrets": {"key": NEW_TOKEN}},
        fixedParams={"key": "{{secrets.key}}"},
    )
    api.invoke(agent, {"id": "A7", "note": "Private"}, user={"id": "u1"})

    report = check(api, tool, path="/v2/{{user.id}}/{{id}}", sensitiveParams=["note"])
    [changed] = report["changed"]
    assert changed["before"]["url"] == f"{endpoint.url}/v1/~user.id~/A7"
    assert changed["after"]["url"] == f"{endpoint.url}/v2/~user.id~/A7"
    assert changed["after"]["headers"]["Authorization"] == "Bearer [redacted]"
    assert not any(hidden in str(report) for hidden in (TOKEN, NEW_TOKEN, "Private"))
    assert (report["unjudged"], report["credentialChanged"]) == ([], False)
    assert check(api, tool, auth=bearer("tok-another-one"))["credentialChanged"]

    assert "{{user.email}}" in reasons(check(api, tool, path="/{{user.email}}")["unjudged"])[0]
    assert "{{secrets.no}}" in reasons(check(api, tool, path="/{{secrets.no}}")["refused"])[0]


def test_picked_fields_that_would_be_missing_are_named(api, agent, endpoint):
    endpoint.reply({"order": {"status": "late"}})
    tool = api.add_tool(endpoint.url, agent, responseFields={"eta": "order.eta"})
    api.invoke(agent)
    fields = {"eta": "order.eta", "status": "order.status", "cost": "order.cost"}

    [missing] = check(api, tool, responseFields=fields, saveFields={"id": "id"})["missingFields"]
    assert (missing["fields"], missing["fails"]) == (["cost", "saved.id"], False)
    [missing] = check(api, tool, requiredFields=["eta"])["missingFields"]
    assert (missing["fields"], missing["fails"]) == (["eta"], True)
    assert check(api, tool, failWhen="order.status == 'late'")["refused"]
    assert not check(api, tool, failWhen="order.status == 'lost'")["refused"]


def test_fields_are_judged_as_a_call_would_judge_them(api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, failWhen="error")
    endpoint.reply({"error": "Fully booked"})
    assert api.invoke(agent)["error"] == "declared_failure"
    endpoint.reply(body="Booked", headers={"Content-Type": "text/plain"})
    text = api.invoke(agent)

    [missing] = check(api, tool, responseFields={"id": "id"})["missingFields"]
    assert (missing["logId"], missing["fails"]) == (text["logId"], True)
    api.patch(route(tool), json={"responseFields": {"id": "id"}})
    assert api.invoke(agent)["error"] == "invalid_json_response"


def test_a_masked_value_is_judged_only_while_its_rules_stay(api, agent, endpoint):
    endpoint.reply({"card": {"last": "4242"}})
    parameters = schema("pin", pin="integer")
    tool = api.add_tool(
        endpoint.url, agent, parameterSchema=parameters, sensitiveParams=["pin", "card"]
    )
    api.invoke(agent, {"pin": 1234})

    moved = check(api, tool, path="/b")
    assert (len(moved["changed"]), moved["refused"], moved["unjudged"]) == (1, [], [])
    stricter = check(api, tool, parameterSchema=schema("pin", pin={"enum": [1]}))
    assert reasons(stricter["unjudged"]) == ["The log masks pin, whose rules change"]
    picked = check(api, tool, responseFields={"last": "card.last"})
    assert (len(picked["unjudged"]), picked["missingFields"]) == (1, [])


def test_calls_that_were_not_logged_whole_are_not_judged(api, agent, endpoint):
    endpoint.reply({"rows": ["x" * 1000] * 100})
    tool = api.add_tool(endpoint.url, agent, parameterSchema=ORDER)
    api.invoke(agent, {"id": "1"})
    endpoint.reply({"total": 1})
    api.invoke(agent, {"id": "1" * 70_000})
    api.patch(route(tool), json={"logBodies": False})
    api.invoke(agent, {"id": "1"})

    assert reasons(check(api, tool, responseFields={"total": "total"})["unjudged"]) == [
        "Its arguments and reply weren't logged: logBodies was off",
        "Its arguments were too long to be logged whole",
        "Its reply was too long to be logged whole",
    ]


def test_a_check_reads_the_last_hundred_calls_that_the_actor_can_see(tenant, api, agent):
    theirs = api.add_agent(customerUID=tenant.add_customer().id)
    tool = api.add_tool("", theirs, mock=True)
    for _ in range(101):
        api.invoke(theirs)
    assert check(api, tool)["checked"] == 100

    api.patch(f"/agents/{theirs}", json={"linkedToolIds": []})
    api.patch(route(tool), json={"customerUID": tenant.customer.id})
    assert check(tenant.signed_in(tenant.add_user("editor")), tool)["checked"] == 0
    blind = tenant.key(["tools:write"])
    assert blind.post(f"{route(tool)}/check", json={"changes": {}}).status_code == 403


def test_a_check_notices_a_read_back_that_names_a_removed_parameter(api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, parameterSchema=ORDER, readBack="{{id}}, {{note}}?")
    api.invoke(agent, {"id": "1"}, conversationId="c", turn=1)
    report = check(api, tool, parameterSchema=schema("id", id="string"))
    assert reasons(report["unjudged"]) == ["The log doesn't say whether it had {{note}}"]
