"""Typed parameters and filters, through the API."""

import json

import pytest

from tests.support.tenants import data, schema
from tests.support.tools import route


def typed(name, **more):
    return {"type": "number" if name == "money" else "string", "x-type": name, **more}


START = typed("datetime", **{"x-when": "future"})
BOOKING = schema("start", start=START, phone=typed("phone"), price=typed("money"))


@pytest.fixture
def chicago(api):
    return api.add_agent(timeZone="America/Chicago", country="us", currency="usd", language="en")


def test_values_are_normalised_at_any_depth_and_the_log_keeps_what_was_heard(
    api, chicago, endpoint
):
    guests = {"type": "array", "items": schema(email=typed("email"))}
    parameters = schema(
        guests=guests, ref=typed("code", pattern="^[A-Z]{2}[0-9]$"), price=typed("money")
    )
    api.add_tool(endpoint.url, chicago, parameterSchema=parameters)
    heard = {"guests": [{"email": "ada at example dot com"}], "ref": "alpha b one"}
    result = api.invoke(chicago, {**heard, "price": ""})
    sent = {"guests": [{"email": "ada@example.com"}], "ref": "AB1"}
    assert endpoint.requests[0].json() == sent
    assert (api.log(result)["heard"], api.log(result)["arguments"]) == (heard, sent)

    api.invoke(chicago, {"guests": json.dumps(heard["guests"])})
    assert endpoint.requests[1].json() == {"guests": sent["guests"]}
    refused = api.invoke(chicago, {"guests": [{"email": "ada"}], "price": "1.250"})["result"]
    assert refused["error"] == "INVALID_ARGUMENTS"
    assert "guests.0.email" in str(refused)
    assert "price" in str(refused)
    assert api.invoke(chicago, {"ref": "a b c"})["error"] == "invalid_arguments"
    assert len(endpoint.requests) == 2


def test_the_past_is_refused_with_todays_date(api, chicago, endpoint):
    api.add_tool(endpoint.url, chicago, parameterSchema=BOOKING)
    refused = api.invoke(chicago, {"start": "2020-06-11T15:30"})
    assert "Today is" in str(refused["result"])
    assert "America/Chicago" in str(refused["result"])
    assert not endpoint.requests


def test_a_national_number_takes_the_country_of_the_conversations_caller(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, parameterSchema=schema(phone=typed("phone")))
    assert api.invoke(agent, {"phone": "020 7946 0958"})["error"] == "invalid_arguments"
    context = {"variables": {"caller_number": "+442079460000"}}
    assert api.put(f"/agents/{agent}/conversations/c1", json=context).is_success
    api.invoke(agent, {"phone": "020 7946 0958"}, conversationId="c1")
    assert endpoint.requests[0].json() == {"phone": "+442079460958"}

    function = {"name": "book", "arguments": '{"phone": "020 7946 0959"}'}
    calls = [{"id": each, "type": "function", "function": function} for each in "ab"]
    batch = {"format": "openai", "calls": calls, "conversationId": "c1"}
    assert api.post(f"/agents/{agent}/tool-calls", json=batch).is_success
    assert len(endpoint.requests) == 3


@pytest.mark.parametrize("start", [START, {"type": "string", "format": "date-time"}])
def test_two_spellings_of_one_instant_are_one_write(api, chicago, endpoint, start):
    api.add_tool(endpoint.url, chicago, parameterSchema=schema(start=start))
    for spelling in ("2061-06-11T15:30:00-05:00", "2061-06-11T20:30:00.000Z"):
        assert api.invoke(chicago, {"start": spelling}, conversationId="c1")["success"]
    assert [each.json() for each in endpoint.requests] == [{"start": "2061-06-11T15:30:00-05:00"}]


def test_filters_give_each_value_the_form_that_the_api_wants(api, chicago, endpoint):
    wanted = {
        "start|utc": "2061-03-12T21:30:00Z",
        "start | plus:30m | utc": "2061-03-12T22:00:00Z",
        "start|plus:1d": "2061-03-13T15:30:00-05:00",
        "start|plus:24h": "2061-03-13T16:30:00-05:00",
        "start|plus:-2h|format:%d/%m/%Y %H:%M": "12/03/2061 13:30",
        "start|unix": 2877888600,
        "phone|digits": "14155550100",
        "phone|national": "4155550100",
        "price|cents": 1999,
        "price|spoken": "$19.99",
    }
    body = json.dumps(["{{" + written + "}}" for written in wanted])
    path = "/days/{{start|format:%d/%m}}/book?at={{start|format:%H:%M}}"
    api.add_tool(endpoint.url, chicago, parameterSchema=BOOKING, bodyTemplate=body, path=path)
    api.invoke(chicago, {"start": "2061-03-12T15:30", "phone": "415 555 0100", "price": "$19.99"})
    assert endpoint.requests[0].json() == list(wanted.values())
    assert endpoint.requests[0].target == "/days/12%2F03/book?at=15%3A30"


@pytest.mark.parametrize(
    ("field", "value", "named"),
    [
        ("path", "/{{start|nosuch}}", "nosuch"),
        ("path", "/{{start|plus:soon}}", "plus:30m"),
        ("path", "/{{start|format:%Q}}", "format:"),
        ("bodyTemplate", '{"a": {{phone|utc}}}', "not on phone"),
        ("fixedParams", {"a": "{{start|unix|plus:1h}}"}, "not on text"),
        ("headers", [{"key": "A", "value": "{{user.auth_token|digits}}"}], "secret"),
        ("parameterSchema", schema(a=typed("fax")), "At properties.a: x-type must be"),
        ("parameterSchema", schema(a=typed("phone", type="integer")), "At properties.a"),
        ("parameterSchema", schema(a=typed("code", **{"x-when": "past"})), "x-when needs"),
        ("parameterSchema", schema(a=typed("date", **{"x-when": "soon"})), "future or past"),
        ("parameterSchema", schema(a=typed("time", format="time")), "format"),
        ("parameterSchema", schema(a={"anyOf": [typed("code"), {"type": "string"}]}), "anyOf.0"),
        ("parameterSchema", {"patternProperties": {"^a": typed("code")}}, "only on a property"),
    ],
)
def test_a_bad_type_or_filter_is_refused_on_saving(api, endpoint, field, value, named):
    tool = {"toolName": "book", "toolDescription": "Books", "parameterSchema": BOOKING}
    refused = api.post("/shared-tools", json={**tool, "baseUrl": endpoint.url, field: value})
    assert named in refused.json()["errors"][field][0]


def test_a_masked_argument_is_masked_in_every_form(api, chicago, endpoint):
    forms = ["four one five 555 0100", "4155550100", "4 1 5, 5 5 5", "01/02/1980", "February 1"]
    endpoint.reply({"note": "4155550100 4 1 5, 5 5 5, 0 1 0 0 01/02/1980 Friday, February 1, 1980"})
    api.add_tool(
        endpoint.url,
        chicago,
        parameterSchema=schema(phone=typed("phone"), born=typed("date"), ref=typed("code")),
        bodyTemplate='{"a": "{{phone|national}}", "b": "{{born|format:%d/%m/%Y}}"}',
        sensitiveParams=["phone", "born"],
    )
    card = "four " + "one " * 15
    log = api.log(api.invoke(chicago, {"phone": forms[0], "born": "1980-02-01", "ref": card}))
    assert endpoint.requests[0].json() == {"a": "4155550100", "b": "01/02/1980"}
    assert [form for form in (*forms, "1980-02-01", "one one") if form in json.dumps(log)] == []


@pytest.mark.parametrize("format", [None, "openai", "anthropic", "gemini", "vapi", "retell"])
def test_an_export_says_the_types_in_words(api, chicago, endpoint, format):
    api.add_tool(endpoint.url, chicago, parameterSchema=BOOKING)
    listed = api.get(f"/agents/{chicago}/tools", params={"format": format} if format else {}).text
    assert "x-type" not in listed
    assert "x-when" not in listed
    assert "It must be in the future" in listed


def test_linking_warns_while_the_agents_zone_is_utc(api, agent, chicago, endpoint):
    link = {"toolId": api.add_tool(endpoint.url, parameterSchema=BOOKING)["toolId"]}
    assert "still UTC" in api.post(f"/agents/{agent}/linked-tools", json=link).text
    assert "still UTC" not in api.post(f"/agents/{chicago}/linked-tools", json=link).text


@pytest.mark.parametrize("fields", [{"country": "UK"}, {"currency": "dollars"}])
def test_an_unknown_country_or_currency_is_refused(api, fields):
    assert api.post("/agents", json={"name": "Desk", **fields}).json()["errors"].keys() == {*fields}


def test_the_edit_check_reads_types_and_filters_as_the_calls_agent_would(api, chicago, endpoint):
    tool = api.add_tool(endpoint.url, chicago, parameterSchema=schema(phone="string"))
    for phone in ("415 555 0100", "unknown"):
        api.invoke(chicago, {"phone": phone})
    changes = {"parameterSchema": schema(phone=typed("phone")), "path": "/{{now|unix}}"}
    report = data(api.post(f"{route(tool)}/check", json={"changes": changes}))
    assert len(report["refused"]) == 1
    assert "+14155550100" in report["changed"][0]["after"]["body"]


def test_a_time_of_day_is_moved_but_never_into_another_day(api, chicago, endpoint):
    fixed = {"end": "{{at|plus:45m|format:%I.%M %p}}"}
    api.add_tool(endpoint.url, chicago, parameterSchema=schema(at=typed("time")), fixedParams=fixed)
    assert api.invoke(chicago, {"at": "15:30"})["success"]
    assert "another day" in str(api.invoke(chicago, {"at": "23:30"})["result"])
    assert [request.json()["end"] for request in endpoint.requests] == ["04.15 PM"]
