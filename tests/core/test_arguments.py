import pytest

from oktivo.core.arguments import ArgumentChecker
from oktivo.core.results import CallFailure
from tests.core.specs import tool
from tests.support.tenants import schema

PARAMETERS = schema(
    count="integer",
    price="number",
    paid="boolean",
    code="string",
    day={"type": "string", "format": "date"},
    seats={"type": "array", "items": {"type": "integer"}},
)


def check(sent, parameters=PARAMETERS, **fields):
    return ArgumentChecker(tool(parameterSchema=parameters, **fields)).check(sent)


@pytest.mark.parametrize(
    ("sent", "used"),
    [
        (None, {}),
        (" ", {}),
        ('{"count": 2}', {"count": 2}),
        ({"count": " 7 "}, {"count": 7}),
        ({"count": 7.0}, {"count": 7}),
        ({"price": "1.5"}, {"price": 1.5}),
        ({"paid": "False"}, {"paid": False}),
        ({"code": "007"}, {"code": "007"}),
        ({"code": "true"}, {"code": "true"}),
        ({"code": None}, {}),
        ({"seats": ["1", 2.0]}, {"seats": [1, 2]}),
    ],
)
def test_arguments_are_tidied_where_their_meaning_is_certain(sent, used):
    # As text, since 7 equals 7.0 and 0 equals False.
    assert repr(check(sent)) == repr(used)


@pytest.mark.parametrize(
    ("sent", "told"),
    [
        ("[]", "must be a JSON object"),
        ({"count": "007"}, "count"),
        ({"count": "1.5"}, "count"),
        ({"paid": "yes"}, "paid"),
        ({"price": float("inf")}, "is too large a number"),
        ({"day": "2030-02-30"}, "such as 2030-01-31"),
        ({"seats": [1, "aisle"]}, "seats.1"),
    ],
)
def test_anything_doubtful_is_refused_with_its_cause(sent, told):
    with pytest.raises(CallFailure) as refused:
        check(sent)
    assert told in refused.value.detail


def test_a_null_is_kept_only_where_the_tool_sends_it():
    assert check({"code": None, "day": None}, sendNull=["code"]) == {"code": None}


def test_the_model_cannot_set_a_fixed_value():
    assert check({"site": "south", "count": 1}, fixedParams={"site": "north"}) == {"count": 1}
