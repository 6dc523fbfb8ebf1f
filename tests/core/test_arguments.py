import pytest

from oktivo.core.arguments import ArgumentChecker
from oktivo.core.results import CallFailure
from oktivo.core.speech import Region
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


DATE = {"type": "string", "format": "date"}
MOMENT = {"type": "string", "format": "date-time"}
TEXTS = {"type": "array", "items": {"type": "string"}}
SERVICE = {"enum": ["cleaning", "check_up", "A-"]}
SIZE = {"type": "integer", "default": 2}
PARTY = {"type": "object", "properties": {"size": SIZE, "day": DATE}, "required": ["size"]}
LEFT_OUT = object()


def nullable(declared):
    return {"anyOf": [declared, {"type": "null"}]}


def checker_of(declared):
    parameters = {"properties": {"x": declared}, "$defs": {"date": DATE, "party": PARTY}}
    return ArgumentChecker(tool(parameterSchema=parameters))


@pytest.mark.parametrize(
    ("declared", "sent", "used"),
    [
        (TEXTS, '["4A", "4B"]', ["4A", "4B"]),
        (nullable(TEXTS), " [4]", ["4"]),
        (PARTY, '{"size": "3", "day": ""}', {"size": 3}),
        ({"type": "array", "items": PARTY}, ['{"size": 1}', {}], [{"size": 1}, {"size": 2}]),
        (nullable({"$ref": "#/$defs/party"}), {"size": None}, {"size": 2}),
        (DATE, "", LEFT_OUT),
        (DATE, "null", LEFT_OUT),
        (DATE, "2031-06-11\n", "2031-06-11"),
        (nullable({"$ref": "#/$defs/date"}), " ", LEFT_OUT),
        (SIZE, "", LEFT_OUT),
        (SERVICE, "", LEFT_OUT),
        (TEXTS, "", LEFT_OUT),
        ({"type": "string", "minLength": 1}, "", LEFT_OUT),
        ({"type": "string"}, 48213, "48213"),
        ({"type": "integer"}, "5", 5),
        ({"enum": ["1", "2"]}, 2, "2"),
        (SERVICE, "Cleaning", "cleaning"),
        (nullable(SERVICE), "Check-up ", "check_up"),
    ],
)
def test_a_slip_with_one_meaning_is_repaired_and_noted(declared, sent, used):
    notes = []
    checked = checker_of(declared).check({"x": sent}, notes=notes)
    assert repr(checked) == repr({} if used is LEFT_OUT else {"x": used})
    assert notes


@pytest.mark.parametrize(
    ("declared", "sent", "told"),
    [
        (TEXTS, "4A, 4B", "array"),
        (TEXTS, '["4A"', "array"),
        (TEXTS, '{"a": 1}', "array"),
        ({"type": "string"}, 1.10, "string"),
        ({"type": "string"}, True, "string"),
        ({"enum": ["mW", "MW"]}, "mw", '["mW","MW"]'),
        (nullable(SERVICE), "A", '["cleaning","check_up","A-"]'),
        (SERVICE, "None", "cleaning"),
        ({"anyOf": [PARTY, schema(name="string")]}, {"day": "2031-06-11"}, "x:"),
        (MOMENT, "2031-06-11T15:00:00", "America/Chicago, which is -05:00 on that date"),
        (nullable(MOMENT), "2031-01-11 15:00", "YYYY-MM-DDThh:mm:ss-06:00"),
        (MOMENT, "2031-11-02T01:30:00", "change from -05:00 to -06:00"),
        ({"type": "string", "format": "time"}, "15:00", "America/Chicago"),
    ],
)
def test_a_slip_with_two_meanings_is_refused_with_what_to_send(declared, sent, told):
    with pytest.raises(CallFailure) as refused:
        checker_of(declared).check({"x": sent}, region=Region("America/Chicago"))
    assert told in refused.value.detail


@pytest.mark.parametrize("text", ["", "null", "[1]", " a "])
def test_plain_text_is_kept_while_its_neighbour_is_repaired(text):
    assert check({"code": text, "day": ""}) == {"code": text}


def test_the_word_null_is_refused_where_it_could_clear_a_field():
    with pytest.raises(CallFailure):
        check({"day": "null"}, sendNull=["day"])


def test_arguments_that_were_encoded_twice_are_read():
    assert check('"{\\"count\\": 2}"') == {"count": 2}


def test_keys_that_a_client_adds_are_dropped_unless_declared():
    added = {"toolCallId": "1", "sessionId": "s", "action": "sendMessage", "chatInput": "Hi"}
    assert check({**added, "execution_message": "One moment", "count": 1}) == {"count": 1}
    assert check(added, schema(action="string")) == {"action": "sendMessage"}


@pytest.mark.parametrize("own", [{"action": "cancel"}, {"colour": ""}])
def test_a_models_own_unknown_key_is_refused(own):
    with pytest.raises(CallFailure, match="is not a parameter"):
        check(own)


def test_a_clients_keys_are_dropped_from_an_open_schema_too():
    sent = {"toolCallId": "1", "colour": "red"}
    assert check(sent, {**PARAMETERS, "additionalProperties": True}) == {"colour": "red"}
