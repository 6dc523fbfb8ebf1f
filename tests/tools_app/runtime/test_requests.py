"""What reaches the endpoint."""

from email import message_from_bytes
from urllib.parse import parse_qsl

import pytest

from tests.support.tenants import data, schema

STRINGS = {"type": "array", "items": {"type": "string"}}


@pytest.fixture
def send(api, agent, endpoint):
    """Makes a tool and calls it. Gives the request that arrived."""

    def send(arguments, call=None, **fields):
        api.add_tool(endpoint.url, agent, **fields)
        result = api.invoke(agent, arguments, **(call or {}))
        assert result["success"], result
        return endpoint.requests[-1]

    return send


def test_a_value_cannot_break_a_template_or_be_expanded_again(send):
    note = 'She said "hi",\nthen {{secrets.key}} \\ }'
    request = send(
        {"note": note},
        parameterSchema=schema(note="string"),
        bodyTemplate='{"note": "{{note}}", "line": "Note: {{note}}"}',
        auth={"type": "none", "secrets": {"key": "never-sent-anywhere"}},
    )
    assert request.json() == {"note": note, "line": f"Note: {note}"}


def test_values_keep_their_declared_types(send, api, agent, endpoint):
    request = send(
        {"vip": "false", "zip": "00731", "size": "5", "id": 7.0},
        parameterSchema=schema(vip="boolean", zip="string", size="integer", id="integer"),
        path="/{{id}}",
        bodyTemplate='{"vip": "{{vip}}", "zip": {{zip}}, "party": {"size": {{ size }}}}',
    )
    assert request.target == "/7"
    assert request.body == b'{"vip":false,"zip":"00731","party":{"size":5}}'

    refused = api.invoke(agent, {"vip": "maybe", "zip": 731, "id": 1, "colour": "red"})
    assert (refused["error"], refused["result"]["error"]) == (
        "invalid_arguments",
        "INVALID_ARGUMENTS",
    )
    assert set(refused["result"]["fields"]) == {"vip", "colour"}
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(
    "template", ["", '{"email":{{email}},"phone":{{phone}},"n":{{n}},"on":{{on}},"nick":{{nick}}}']
)
def test_unset_options_are_left_out_and_falsy_ones_kept(send, template):
    request = send(
        {"email": None, "phone": "", "n": 0, "on": False, "nick": None},
        method="PATCH",
        parameterSchema=schema(
            email="string", phone="string", n="integer", on="boolean", nick="string"
        ),
        sendNull=["nick"],
        bodyTemplate=template,
    )
    assert request.json() == {"phone": "", "n": 0, "on": False, "nick": None}


def test_an_absent_option_drops_its_header_and_its_query_pair(send):
    request = send(
        {},
        method="GET",
        parameterSchema=schema(tag="string"),
        path="/a?x=1&tag={{tag}}",
        query=[{"key": "t", "value": "{{tag}}"}, {"key": "off", "value": "1", "enabled": False}],
        headers=[{"key": "X-Tag", "value": "tag={{tag}}"}],
    )
    assert (request.target, request.headers["X-Tag"], request.body) == ("/a?x=1", None, b"")


@pytest.mark.parametrize(
    ("style", "query"),
    [
        (None, "status=open&status=pa%2Cid"),
        ("repeat", "status=open&status=pa%2Cid"),
        ("comma", "status=open,pa%2Cid"),
        ("space", "status=open%20pa%2Cid"),
        ("pipe", "status=open%7Cpa%2Cid"),
        ("brackets", "status%5B%5D=open&status%5B%5D=pa%2Cid"),
    ],
)
def test_an_array_in_a_query_follows_its_style(send, style, query):
    rows = [{"key": "status", "value": "{{status}}", "style": style}] if style else []
    request = send(
        {"status": ["open", "pa,id"]},
        method="GET",
        parameterSchema=schema(status=STRINGS),
        query=rows,
    )
    assert request.target == f"/?{query}"


def test_a_value_cannot_change_the_route(send, api, agent, endpoint):
    request = send({"id": "A/7 #2"}, path="/orders/{{id}}", parameterSchema=schema(id="string"))
    assert request.target == "/orders/A%2F7%20%232"
    for arguments in ({"id": ".."}, {"id": "."}, {"id": "../admin"}, {"id": ""}, {}):
        assert "id" in api.invoke(agent, arguments)["result"]["fields"]
    assert len(endpoint.requests) == 1


def test_a_value_cannot_add_a_header(send, api, agent):
    headers = [{"key": "X-Name", "value": "{{name}}"}]
    send({"name": "Zoë"}, headers=headers, parameterSchema=schema(name="string"))
    assert "name" in api.invoke(agent, {"name": "a\r\nX-Admin: 1"})["result"]["fields"]


def test_a_written_query_goes_out_byte_for_byte(send):
    request = send(
        {"a": 1}, path="/run?v=2&tag=a%2Bb&x=%7e+y&&z", parameterSchema=schema(a="integer")
    )
    assert (request.target, request.json()) == ("/run?v=2&tag=a%2Bb&x=%7e+y&&z", {"a": 1})


def test_the_model_cannot_override_a_server_value(send):
    request = send(
        {"tenant_id": "theirs", "region": "theirs", "site": "theirs", "q": "x"},
        call={"variables": {"site": "ours"}},
        method="GET",
        parameterSchema={"type": "object", "additionalProperties": True},
        fixedParams={"tenant_id": "ours"},
        path="/{{site}}?region=ours",
    )
    assert request.target == "/ours?region=ours&site=theirs&q=x&tenant_id=ours"


def test_placeholders_are_filled_from_the_call_then_the_agent(api, endpoint):
    agent = api.add_agent(variables={"a": "agent", "b": "agent"}, timeZone="asia/tokyo")
    template = """{"a": {{a}}, "b": {{b}}, "c": {{c}}, "who": {{user.id}}, "now": {{now}},
        "plan": {{user.data.plan}}, "call": {{conversation.id}}}"""
    api.add_tool(endpoint.url, agent, bodyTemplate=template, fixedParams={"c": "{{c}}!"})
    context = {"user": {"id": 7, "data": {"plan": 2}}, "variables": {"b": "call", "c": "call"}}

    api.invoke(agent, conversationId="c1", **context)
    sent = endpoint.requests[0].json()
    assert sent.pop("now").endswith("+09:00")
    assert sent == {"a": "agent", "b": "call", "c": "call!", "who": "7", "plan": 2, "call": "c1"}

    missing = api.invoke(agent, **context)
    assert (missing["error"], len(endpoint.requests)) == ("missing_value", 1)
    assert "conversation.id" in missing["result"]["detail"]


@pytest.mark.parametrize("template", ["", "n={{n}}&tags={{tags}}", '{"n":{{n}},"tags":{{tags}}}'])
def test_a_form_body_is_encoded(send, template):
    request = send(
        {"n": "a&b=c", "tags": ["x", "y"]},
        bodyType="form",
        bodyTemplate=template,
        parameterSchema=schema(n="string", tags=STRINGS),
    )
    assert request.headers["Content-Type"] == "application/x-www-form-urlencoded"
    assert parse_qsl(request.body.decode()) == [("n", "a&b=c"), ("tags", "x"), ("tags", "y")]


def test_a_multipart_body_has_a_field_for_each_argument(send):
    request = send({"n": "a+b\r\n--x"}, bodyType="multipart", parameterSchema=schema(n="string"))
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    [part] = message_from_bytes(head + request.body).get_payload()
    assert (part.get_param("name", header="Content-Disposition"), part.get_payload()) == (
        "n",
        "a+b\r\n--x",
    )


def test_a_value_stays_text_in_a_raw_xml_body(send):
    fields = {"bodyType": "raw", "bodyTemplate": "<n>{{n}}</n>"}
    request = send({"n": "</n>&"}, parameterSchema=schema(n="string"), **fields)
    assert request.body == b"<n>&lt;/n&gt;&amp;</n>"


@pytest.mark.parametrize(
    ("auth", "target", "header"),
    [
        ({"type": "bearer", "token": " Bearer t0k\n"}, "/", ("Authorization", "Bearer t0k")),
        ({"type": "api_key", "token": "k", "headerName": "X-Key"}, "/", ("X-Key", "k")),
        ({"type": "api_key", "token": "a&b", "queryName": "key"}, "/?key=a%26b", ("X-Key", None)),
        ({"type": "basic", "username": "u", "password": "p"}, "/", ("Authorization", "Basic dTpw")),
    ],
)
def test_each_kind_of_auth_is_sent(send, auth, target, header):
    request = send({}, auth=auth)
    assert (request.target, request.headers[header[0]]) == (target, header[1])


def test_data_is_not_bent_on_the_way_through(api, agent, endpoint):
    values = {"id": 12345678901234567890123, "text": "🎉 a\0b"}
    api.add_tool(endpoint.url, agent, parameterSchema=schema(id="integer", text="string"))
    endpoint.reply(values)

    result = api.invoke(agent, values, conversationId="c")
    assert endpoint.requests[0].json() == result["result"] == values
    log = api.log(result)
    assert log["arguments"] == log["response"]["body"] == values

    endpoint.reply(
        body="Zoë".encode("latin-1"), headers={"Content-Type": "text/plain; charset=ISO-8859-1"}
    )
    assert api.invoke(agent)["result"] == "Zoë"


def test_an_inline_tool_wins_its_name_while_it_is_active(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, path="/shared")
    inline = api.add_tool(endpoint.url, agentId=agent, path="/inline")
    assert not api.log(api.invoke(agent))["isShared"]
    data(api.patch(f"/dynamic-tools/{inline['toolId']}", json={"isActive": False}))
    assert api.log(api.invoke(agent))["isShared"]
    assert [request.target for request in endpoint.requests] == ["/inline", "/shared"]


@pytest.mark.parametrize("narrowing", [{"allowToolUse": False}, {"availableTools": "other, more"}])
def test_an_agent_calls_only_the_tools_that_it_is_offered(api, agent, endpoint, narrowing):
    api.add_tool(endpoint.url, agent)
    assert api.invoke(agent)["success"]
    data(api.patch(f"/agents/{agent}", json=narrowing))
    assert data(api.get(f"/agents/{agent}/tools")) == []
    assert api.log(api.invoke(agent))["error"] == "tool_not_found"


@pytest.mark.parametrize(
    "root", [{"$ref": "#/$defs/a"}, {"allOf": [{"$ref": "#/$defs/a"}, schema(n="integer")]}]
)
def test_parameters_behind_a_reference_fill_placeholders(send, api, agent, root):
    parameters = {**root, "$defs": {"a": schema("id", id="string")}}
    assert send({"id": "7"}, parameterSchema=parameters, path="/{{id}}").target == "/7"
    assert set(api.invoke(agent, {"other": 1})["result"]["fields"]) == {"id", "other"}


def test_a_mistake_deep_in_a_recursive_value_is_laid_on_its_parameter(api, agent, endpoint):
    node = {"$ref": "#/$defs/node"}
    args = {"type": "array", "items": node}
    kinds = [schema("op", op={"const": op}, args=args) for op in ("and", "or", "not")]
    parameters = {**schema(where=node), "$defs": {"node": {"anyOf": kinds}}}
    api.add_tool(endpoint.url, agent, parameterSchema=parameters)
    where = {"op": "xor"}
    for _ in range(9):
        where = {"op": "and", "args": [where]}
    assert api.invoke(agent, {"where": where})["result"]["fields"] == {
        "where": "doesn't match its schema"
    }
