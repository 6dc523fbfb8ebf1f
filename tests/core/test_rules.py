"""Rules fail closed, and a value is never read as part of an expression."""

import pytest

from oktivo.core.checks import parse_tool
from oktivo.core.errors import Invalid
from oktivo.core.expressions import Picker
from oktivo.core.interpreter import Bindings
from oktivo.core.rules import RuleSet
from oktivo.core.speech import Region
from tests.support.tenants import schema

PARAMETERS = schema(
    name="string",
    absent="string",
    blank="string",
    count="integer",
    phone={"type": "string", "x-type": "phone"},
    start={"type": "string", "x-type": "datetime"},
)
TOOL = {
    **{"toolName": "t", "toolDescription": "T", "baseUrl": "https://a.example", "method": "GET"},
    "parameterSchema": PARAMETERS,
}
VALUES = {
    "argument": {
        **{"name": "x' || 'a' == 'a", "blank": "", "count": 0},
        **{"phone": "+14155550100", "start": "2031-11-02T01:30:00-07:00"},
    },
    "saved": {
        **{"id": "P1", "longer_id": "P10", "no": False, "slot": "2031-11-02T08:30:00Z"},
        "offered": [None, "soon", "2031-11-02T08:30:00Z"],
    },
}
BINDINGS = Bindings(VALUES, Region("America/Los_Angeles", country="US"))
REPLY = {
    **{"phone": "(415) 555-0100", "other": "415 555 0199", "junk": "n/a", "empty": ""},
    "rows": [{"phone": None}, {"phone": "n/a"}, {"phone": "4155550100"}],
}


@pytest.mark.parametrize(
    ("rule", "is_met"),
    [
        ("{{saved.id}}", True),
        ("{{saved.no}}", False),
        ("{{saved.unset}}", False),
        ("{{blank}}", False),
        ("!{{absent}}", True),
        ("{{count}} < `1`", True),
        ("{{name}} == 'x'", False),
        ("{{absent}} == nothing", False),
        ("{{blank}} == empty", False),
        ("{{absent}} != 'a'", False),
        ("nothing != {{saved.id}}", False),
        ("!({{absent}} == 'a')", False),
        ("!({{count}} > {{saved.no}})", False),
        ("{{count}} < 'a'", False),
        ("{{absent}} == 'a' || {{saved.id}}", True),
        ("!({{absent}} == 'a' || {{saved.no}})", False),
        ("contains(phone, {{blank}})", False),
        ("!contains({{saved.unset}}, {{name}})", False),
        ("to_string({{absent}}) == to_string(nothing)", False),
        ("not_null({{absent}}, 'a') == 'a'", True),
        ("phone == {{phone}}", True),
        ("phone != {{phone}}", False),
        ("other == {{phone}}", False),
        ("other != {{phone}}", True),
        ("junk != {{phone}}", False),
        ("rows[?phone == {{phone}}]", True),
        ("rows[?phone == {{absent}}]", False),
        ("!(rows[?phone == {{absent}}])", False),
        ("!(nothing[?phone == {{phone}}])", False),
        ("contains(rows[].phone, {{phone}})", True),
        ("contains({{saved.offered}}, {{start}})", True),
        ("contains({{saved.offered}}, {{name}})", False),
        ("contains({{saved.id}}, {{saved.id}})", True),
        ("contains({{saved.longer_id}}, {{saved.id}})", False),
        ("!contains({{saved.longer_id}}, {{saved.id}})", False),
        ("!contains({{saved.id}}, {{saved.longer_id}})", True),
        ("contains(to_string({{saved.longer_id}}), {{saved.id}})", True),
        ("contains({{saved.slot}}, {{start}})", True),
        ("[nothing, phone] == [{{absent}}, phone]", False),
        ("{a: nothing} == {a: {{absent}} }", False),
        ("[{{count}}, {{saved.id}}] == [`0`, 'P1']", True),
        # The clocks go back between these two.
        ("{{start}} < '2031-11-02T01:10:00-08:00'", True),
    ],
)
def test_a_rule_is_met_only_when_it_is_certainly_true(rule, is_met):
    spec = parse_tool({**TOOL, "replyRequires": [{"rule": rule, "otherwise": "No."}]})
    unmet = RuleSet("replyRequires", spec.reply_requires, spec).judge(BINDINGS, REPLY)
    assert (unmet is None) == is_met


@pytest.mark.parametrize(
    ("expression", "picked"),
    [
        ("rows[?phone == {{phone}}].phone", ["4155550100"]),
        ("rows[?phone == {{absent}}]", []),
        ("rows[?phone == {{name}}]", []),
        ("{{absent}} == `null`", True),
        ("contains([nothing], {{absent}})", False),
        ("{said: {{name}}}", {"said": "x' || 'a' == 'a"}),
        ("local('2031-06-11T20:30:00Z')", "2031-06-11T13:30:00-07:00"),
        ("local(`1938976200`)", "2031-06-11T13:30:00-07:00"),
        ("local(`1e300`)", None),
        ("local(junk)", None),
        ("spoken('2031-06-11')", "Wednesday, June 11, 2031"),
        ("header('Location')", None),
    ],
)
def test_other_expressions_take_placeholders_as_values(expression, picked):
    assert Picker(expression, parse_tool(TOOL)).pick(REPLY, BINDINGS) == picked


def rules(*expressions):
    return [{"rule": each, "otherwise": "No."} for each in expressions]


@pytest.mark.parametrize(
    ("fields", "place", "reason"),
    [
        ({"requires": rules("{{name}}", "'{{name}}' == 'a'")}, "requires.1.rule", "inside quotes"),
        ({"requires": rules("{{name}} == monday")}, "requires.0.rule", "before there is a reply"),
        ({"requires": rules("header('A')")}, "requires.0.rule", "before there is a reply"),
        ({"requires": rules("{{count}} < 5")}, "requires.0.rule", "backticks"),
        ({"requires": rules("contains({{name}})")}, "requires.0.rule", "takes 2 values"),
        ({"requires": rules("{{name|shout}}")}, "requires.0.rule", "The filters are"),
        ({"requires": [{"rule": "{{name}}"}]}, "requires.0.otherwise", "required"),
        ({"replyRequires": rules("a"), "effect": "write"}, "replyRequires", "looks things up"),
        ({"responseFields": {"a": 'rows."{{name}}"'}}, "responseFields", "inside quotes"),
        ({"responseFields": {"a": "{{secrets.key}}"}}, "responseFields", "is a secret"),
        (
            {"saveFields": {"a": "{{key}}"}, "fixedParams": {"key": "{{secrets.key}}"}},
            "saveFields",
            "is a secret",
        ),
        ({"failWhen": 'a == `"{{name}}"`'}, "failWhen", "inside quotes"),
        ({"maxCallsPerCaller": {"calls": 0, "hours": 1}}, "maxCallsPerCaller.calls", "1"),
    ],
)
def test_a_bad_rule_is_refused_on_saving_and_its_place_is_named(fields, place, reason):
    with pytest.raises(Invalid) as refusal:
        parse_tool({**TOOL, **fields})
    assert reason in refusal.value.errors[place][0]
