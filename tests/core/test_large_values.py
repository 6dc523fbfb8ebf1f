"""The shortcuts that keep large values cheap give what the plain way gives."""

import json
import random

import pytest
from pydantic_core import from_json

from logs_app.entries import Scrubber
from oktivo.core import cards, escapes, jsonvalue, long_json, long_text
from oktivo.core.arguments import ArgumentChecker
from oktivo.core.content import read_content
from oktivo.core.expressions import Picker
from oktivo.core.http import Reply
from oktivo.core.jsonvalue import dump_json
from oktivo.core.phrases import Phrases
from oktivo.core.raw_json import draft_json, parsed
from oktivo.core.redaction import MASK, Redactor
from oktivo.core.results import CallFailure
from oktivo.core.schema import compile_schema, with_opaque_alternatives
from oktivo.core.sensitive import Sensitive
from oktivo.core.spec import ToolSpec
from oktivo.core.truncation import cut_result

SECRET = "sk/live+9f8e7d6c"
PLAIN = ["a", "shipping", "Zoë", 7, 10**30, 1.5, None, True, "two\nlines", ""]
RARE = [
    *(SECRET, "sk%2Flive%2B9f8e7d6c", {SECRET: 1}, {"Access-Token": "t0k3n"}, {"STRAßE": "Elm"}),
    *('{"cardNumber": "41"}', '{"p\\u0069n": 1234}', "pin=4321", {"pwd": ["x", {"y": "z"}]}),
]


def random_value(chance, depth=0):
    roll = chance.random()
    if depth < 4 and roll < (1, 0.6, 0.05, 0.2)[depth]:
        if chance.random() < 0.5:
            return [random_value(chance, depth + 1) for _ in range(chance.choice([0, 2, 70]))]
        keys = chance.sample(["z", "a", "é", "list", "more", "rest", "name", "pin"], 3)
        return {key: random_value(chance, depth + 1) for key in keys}
    return chance.choice(RARE if roll > 0.995 else PLAIN)


@pytest.fixture(scope="module")
def values():
    return [random_value(random.Random(seed)) for seed in range(150)]


def test_a_draft_is_the_json_that_is_sent(values):
    assert [draft_json(each) for each in values] == [dump_json(each) for each in values]


def test_a_very_long_reply_is_read_like_a_short_one(values):
    odd = ['{"a":1,"b":2,"a":3}', "[NaN,1e999,-0,1E2]", '["\\ud83d"]', '["\t"]', "[1,]", "[01]"]
    deep = ["[" * depth + "]" * depth for depth in (200, 210, 5000)]
    for body in [*map(dump_json, values[:30]), *map(str.encode, odd + deep)]:
        short, long = (
            read_content(Reply(200, body + padding, "application/json"))
            for padding in (b"", b" " * 1_000_000)
        )
        assert short.is_json == long.is_json
        assert not short.is_json or repr(short.value) == repr(long.value)


def test_json_that_is_parsed_in_pieces_reads_as_it_does_whole(values, monkeypatch):
    def read(parse, text):
        try:
            return draft_json(parse(text))
        except ValueError:
            return None

    chance = random.Random(5)
    odd = [
        r'{"a":[1,2],"b":{"c":3,"d":4},"a":{"e\\":"\",[","":[5,{},[]]},"b":[6,7]}',
        *("[1],[2]", '"a,b"', f"[1,{'9' * 400},-{'9' * 400}.5]", "[0," * 210 + "0" + "]" * 210),
    ]
    texts = odd * 20 + [json.dumps(each) for each in values if len(dump_json(each)) < 3000]
    monkeypatch.setattr(long_json, "PARSED_AT_ONCE", 0)
    for text in texts:
        monkeypatch.setattr(long_json, "_PIECE_BYTES", chance.randint(1, 30))
        place = chance.randrange(len(text))
        for each in (text, text[:place] + chance.choice(["", *',"[]{}:\\']) + text[place + 1 :]):
            assert read(long_json.parse_long, each) == read(from_json, each), each


def test_text_that_is_searched_in_windows_is_masked_as_it_is_whole(monkeypatch):
    chance, redactor, sensitive = (
        random.Random(6),
        Redactor([SECRET, "😀😀 pass1"]),
        Sensitive(["pin"]),
    )
    parts = [
        *("%73k%252Flive%2B9f8e7d6c", "sk&#47;live&#x2b;9f8e7d6c", r"sk\/live\u002b9f8e7d6c"),
        *(r"\ud83d\ude00\ud83d\ude00 pass1", "\\", "%20", "&#1;", " pin = 4321 ", "é", "x" * 30),
        *(" 4111 1111 1111 1111 ", " 4111.1111.1111.1111 ", SECRET),
    ]
    texts = ["".join(chance.choices(parts, k=20)) for _ in range(100)]

    def search(text):
        return redactor.text(text), sensitive.values_in(text), list(cards.find_cards(text))

    whole = list(map(search, texts))
    monkeypatch.setattr(long_text, "_REACH", 45)
    for text, expected in zip(texts, whole, strict=True):
        for module in (long_text, escapes):
            monkeypatch.setattr(module, "WINDOW", chance.randint(30, 60))
        assert search(text) == expected
    assert all(MASK in masked and "9f8e" not in masked for masked, _, _ in whole)


@pytest.mark.parametrize("before", range(3995, 4003))
def test_a_card_is_found_anywhere_in_a_long_table(before):
    assert "4111111111111111" in cards.find_cards("1 " * before + "4111111111111111" + " 1" * 200)


@pytest.mark.parametrize(("count", "is_data"), [(9000, True), (20_000, False)])
def test_xml_with_a_crowded_tag_stays_text(count, is_data):
    body = "<a " + " ".join(f'k{number} = ">"' for number in range(count)) + "/>"
    assert read_content(Reply(200, body.encode(), "text/xml")).is_json == is_data


def spellings_of(value):
    yield dump_json(value)
    yield json.dumps(value, indent=1).encode()
    yield dump_json(value).replace(b"/", b"\\/").replace(b"k", b"\\u006b")


def read_both_ways(body, is_clean=lambda _: True):
    reply = Reply(200, body, "application/json")
    return read_content(reply, is_clean), read_content(reply)


def test_a_reply_is_clean_only_if_it_has_nothing_to_mask(values):
    redactor, sensitive = Redactor([SECRET]), Sensitive(["strasse", "a/b"], common=True)
    card = [{"n": "4111\u00a01111\u00a01111\u00a01111"}]
    clean = 0
    for value in [*values, card, [4111111111111111], {"a/b": "hidden"}]:
        is_masked = redactor.json(value) is not value or sensitive.values_in(value)
        for body in spellings_of(value):
            raw, _ = read_both_ways(
                body, lambda text: not (redactor.may_be_in(text) or sensitive.may_be_in(text))
            )
            assert raw.value == value
            assert not (raw.is_clean and is_masked)
            clean += raw.is_clean
    assert 150 < clean < 400


def tell_and_log(content, redactor, sensitive, arguments=None):
    """The JSON that the model gets, and that the log keeps of the reply and of the result."""
    scrubbed = content.scrubbed(redactor)
    told = cut_result(scrubbed.body, 5000)
    scrubber = Scrubber.of(redactor, sensitive, arguments, scrubbed)
    return draft_json([told, scrubber.reply(scrubbed), scrubber.value(told)])


@pytest.mark.parametrize("others", [0, 40])
def test_a_raw_reply_is_masked_like_a_parsed_one(values, others):
    redactor = Redactor([SECRET, *(f"other secret {number}" for number in range(others))])
    sensitive = Sensitive(["strasse"], common=True)
    rows = [{"id": number, "note": "Call t0k3n " * (number % 50 == 0)} for number in range(900)]
    long = [{"rows": rows, "jwt": "t0k3n"}, {"pwd": rows}, {SECRET: rows}, [rows, [SECRET] * 900]]
    masked = 0
    for number, value in enumerate([*long, *values[: 20 if others else 100]]):
        arguments = {"pin": "Zoë"} if number % 3 == 1 else {}
        for body in spellings_of(value):
            raw, plain = read_both_ways(
                body, lambda text: not (redactor.may_be_in(text) or sensitive.may_be_in(text))
            )
            expected = tell_and_log(plain, redactor, sensitive, arguments)
            assert raw.is_raw
            assert tell_and_log(raw, redactor, sensitive, arguments) == expected
            masked += MASK.encode() in expected
    assert masked > 20


@pytest.mark.parametrize(
    "hidden", [f'"{SECRET}"', '{"password":"9f8e7d6c"}', "4111111111111111", '"is 9f8e-pin"']
)
@pytest.mark.parametrize("rows", [0, 3000])
def test_a_field_that_a_later_one_replaces_is_not_logged_unmasked(hidden, rows):
    body = "[" + '{"id":1},' * rows + f'{{"a":{hidden},"a":1}}]'
    content, _ = read_both_ways(body.encode(), lambda _: False)
    arguments = {"pin": "9f8e-pin"} if "pin" in hidden else {}
    shown = tell_and_log(content, Redactor([SECRET]), Sensitive(common=True), arguments)
    # The model may see callers' data, but no secret. It comes first, before the log's two parts.
    assert SECRET.encode() not in shown
    assert shown.count(hidden.encode()) <= (0 if rows else 1)


@pytest.mark.parametrize(
    "number",
    ["4.111111111111111E15", "5.1051051051051e+015", "9.87654321E8", "1e999", "9" * 400 + ".0"],
)
def test_a_number_whose_spelling_hides_its_digits_is_parsed(number):
    for form in ("[%s]", '{"a": %s }', "[%s ,1]"):
        assert not read_both_ways((form % number).encode())[0].is_raw
    assert read_both_ways(f'["{number[:20]}"]'.encode())[0].is_raw


def test_a_raw_reply_is_cut_and_picked_like_a_parsed_one(values):
    paths = [
        *("@", "a", "list[0]", "[1].z", "[-1][:3]", "a.{x: z}", "[5:1]", "[::-9].name", "*"),
        *("[]", "rest | [0] || more", "length(@)", "[?a].a", "[a, z[1], @]", "z.z.z", "!more"),
    ]
    pickers = list(map(Picker, paths))
    long = [{"a": "é" * 3000, "z": None}, [[]] * 3000, {"z": {"a": None, "z": [0] * 5000}}]
    long.append({"a": [1] * 9000, "z": [22] * 3000})
    for value in [*values[:60], *long]:
        raw, plain = read_both_ways(json.dumps(value, indent=1).encode())
        assert raw.is_raw
        for limit in (1700, 2000, 5000):
            assert parsed(cut_result(raw.body, limit)) == cut_result(plain.body, limit)
        for picker in pickers:
            assert picker.pick(raw.body) == picker.pick(plain.body)


def test_no_reply_is_kept_raw_that_could_not_be_parsed_later():
    deep = [b"[" * depth + b"]" * depth for depth in (140, 170, 201, 3000, 100_000)]
    odd = [b"NaN", b"9" * 5000, b'"\xff"', b'"\\ud83d"', b'"\t"', b"01", b"1e999", b'"a",', *deep]
    for part in odd:
        for form in (b"[%b]", b'{"a":%b,"a":1}', b'{"a":[' + b"1," * 3000 + b"%b]}"):
            raw, plain = read_both_ways(form % part)
            # What a later field of the same name replaces needn't be readable.
            if raw.value != {"a": 1}:
                assert (raw.is_json, repr(raw.value)) == (plain.is_json, repr(plain.value))


def test_skipping_clean_slices_masks_what_a_whole_walk_masks(values, monkeypatch):
    redactor, sensitive = Redactor([SECRET]), Sensitive(["strasse"], common=True)

    def mask_all():
        return [
            dump_json([redactor.json(each), sensitive.mask(each), sensitive.values_in(each)])
            for each in values
        ]

    quick = mask_all()
    monkeypatch.setattr(jsonvalue.map_suspects, "__defaults__", (0,))
    monkeypatch.setattr(jsonvalue, "_ITEMS_PER_SLICE", 10**9)
    assert quick == mask_all()
    assert sum(MASK.encode() in each for each in quick) > 30


@pytest.mark.parametrize("names", [["strasse"], ["prénom"]])
def test_a_sensitive_name_is_found_at_any_place_and_in_any_spelling(names):
    sensitive, chance = Sensitive(names, common=True), random.Random(4)
    keys = ["STRAßE", "PRÉNOM", "Pa\u017fsword", "api_\u212aey", "PIN", "j-w-t", "shipping", "é"]
    for _ in range(1000):
        before = "".join(chance.choices("pinjwt " + chance.choice("aé"), k=chance.randrange(200)))
        key = chance.choice(keys)
        found = sensitive.values_in([before, {key: "hidden"}])
        assert found == ["hidden"] * sensitive.covers(key)


def test_a_cut_fits_and_keeps_as_many_items_as_fit(values):
    for value in values:
        assert len(dump_json(cut_result(value, 2000))) <= 2000
        items = [1, *value] if isinstance(value, list) else []
        if len(dump_json(items)) > 2000:
            kept = cut_result(items, 2000)["result"]
            assert kept == items[: len(kept)]
            assert len(dump_json(kept)) <= 500 <= len(dump_json(items[: len(kept) + 1]))


@pytest.mark.parametrize("wrap", [lambda inner: [inner, 1], lambda inner: {"a": inner, "b": 1}])
def test_a_deep_value_is_measured_once_and_not_at_each_level(wrap, monkeypatch):
    value = [{"id": number} for number in range(50_000)]
    for _ in range(50):
        value = wrap(value)
    measured = []

    def draft(part):
        measured.append(len(written := draft_json(part)))
        return written

    monkeypatch.setattr("oktivo.core.truncation.draft_json", draft)
    assert b'{"id":1000}' in dump_json(cut_result(value))
    assert sum(measured) < 1.5 * len(dump_json(value))


def test_phrases_are_found_as_by_trying_each():
    chance = random.Random(1)

    def words(most):
        return " ".join(chance.choices(["Mr", "a", "ab", "b"], k=chance.randint(1, most)))

    for _ in range(300):
        phrases, text = [words(4) for _ in range(12)], words(20)
        expected = []
        for start in (at for at in range(len(text)) if f" {text}"[at] == " "):
            word = text[start:].split()[0]
            lengths = [len(each) for each in phrases if text.startswith(each, start)]
            if lengths and any(each.split()[0] == word for each in phrases):
                expected.append((start, start + max(lengths)))
        assert list(Phrases(phrases).find(text)) == expected


def test_a_long_value_among_many_is_masked_whole():
    long = "Mr " + "and so on " * 100 + "end"
    redactor = Redactor([*(f"Mr Number {number}" for number in range(500)), long])
    assert redactor.text(f"<{long}> Mr Number 499, Mr Else") == f"<{MASK}> {MASK}, Mr Else"


def test_cards_are_found_as_by_searching_the_whole_text(monkeypatch):
    chance = random.Random(2)
    gaps = ["", "", " ", " ", "-", ", ", ",", " \u2013 ", "\u202f", "\u00a0", "+", ".", "€"]
    texts = [
        "".join(chance.choice(gaps) + part for part in ["9", "4111", "1111", "1111", "1111", "12"])
        for _ in range(2000)
    ]
    quick = [list(cards.find_cards(text)) for text in texts]
    monkeypatch.setattr(cards, "_find_runs", cards._DIGITS.finditer)
    assert quick == [list(cards.find_cards(text)) for text in texts]
    with_cards = [text for text, found in zip(texts, quick, strict=True) if found]
    assert len(with_cards) > 100
    assert all(cards.may_hold_card(text.encode()) for text in with_cards)


def test_a_schema_with_opaque_alternatives_takes_the_same_values():
    schema = {
        "properties": {"a/b": {"oneOf": [{"type": "integer"}, {"minimum": 5}]}},
        "anyOf": [
            {"properties": {"c": {"$ref": "#/properties/a~1b/oneOf/0"}}, "required": ["c"]},
            {"properties": {"d": {"$ref": "#"}}},
        ],
        "unevaluatedProperties": False,
    }
    plain, opaque = compile_schema(schema), compile_schema(with_opaque_alternatives(schema))
    chance = random.Random(3)

    def value():
        keys = chance.sample(["a/b", "c", "d", "e"], chance.randint(0, 2))
        return {key: chance.choice([1, 7, 7.5, "x", None]) or value() for key in keys}

    verdicts = [(plain.is_valid(each := value()), opaque.is_valid(each)) for _ in range(500)]
    assert set(verdicts) == {(True, True), (False, False)}


@pytest.mark.parametrize(("count", "told"), [(3, 3), (20_000, 1)])
def test_items_that_match_no_branch_are_refused_by_place(count, told):
    branches = [
        {"type": "object", "properties": {name: {"type": "integer"}}, "required": [name]}
        for name in (f"k{number}" for number in range(100))
    ]
    schema = {"properties": {"rows": {"type": "array", "items": {"anyOf": branches}}}}
    tool = {"toolName": "t", "toolDescription": "d", "mock": True, "parameterSchema": schema}
    with pytest.raises(CallFailure) as refusal:
        ArgumentChecker(ToolSpec.parse(tool)).check({"rows": [{"z": 1}] * count})
    assert len(refusal.value.problems) == told
    assert "'anyOf'" in refusal.value.problems["rows.0"]
