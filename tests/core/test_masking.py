"""Secrets and sensitive values, in the spellings and places that they turn up in."""

import json

import pytest

from oktivo.core.cards import find_cards, may_hold_card
from oktivo.core.redaction import MASK, Redactor
from oktivo.core.sensitive import Sensitive

SECRET = "k7/Qz+'9\"<x>&w ~=é"


@pytest.mark.parametrize(
    ("secret", "echo"),
    [
        (SECRET, "k7/Qz+&#039;9&quot;&lt;x&gt;&amp;w ~=&eacute;"),
        (SECRET, "k7/Qz&#43;&#39;9&#34;&lt;x&gt;&amp;w ~=é"),
        (SECRET, "k7&#x2F;Qz+&#x27;9&quot;&lt;x&gt;&amp;w ~&#x3D;&#233;"),
        (SECRET, r"k7/Qz\u002B\u00279\u0022\u003Cx\u003E\u0026w ~=\u00E9"),
        (SECRET, r"k7\/Qz+\'9\"\x3cx\x3e&w ~=\xe9"),
        (SECRET, "k7%2FQz%2B'9%22%3Cx%3E%26w%20~%3D%C3%A9"),
        (SECRET, "k7%2fQz%2b%279%22%3cx%3e%26w+%7e%3d%c3%a9"),
        (SECRET, "k7%252FQz%252B%25279%2522%253Cx%253E%2526w%2520~%253D%25C3%25A9"),
        (SECRET, r"k7/Qz+\u0026#39;9\u0026#34;\u0026lt;x\u0026gt;\u0026amp;w ~=é"),
        *(
            ("sk-Live-12345", "".join(escape.format(ord(each)) for each in "sk-Live-12345"))
            for escape in (
                *("&#{};", "&#{:04};", "&#x{:X};", "&amp;#{};", r"\u0026#x{:x};", "%26%23{}%3B"),
                *("%{:02X}", "%25{:02x}", r"\u{:04x}", r"\x{:02X}"),
            )
        ),
        ("sk-live-12345", r"sk\u002Dlive\u002D12345"),
        ("100%41/&amp;done", "100%41&#x2F;&amp;amp;done"),
        ("пароль😀пароль", json.dumps("пароль😀пароль")[1:-1]),
    ],
)
def test_a_secret_is_masked_however_a_language_escapes_it(secret, echo):
    redactor, around = Redactor([secret]), "&lt;%20\\n {} \\t%3E&gt;"
    assert redactor.text(around.format(echo)) == around.format(MASK)
    assert redactor.json({"a": [echo, 1]}) == {"a": [MASK, 1]}


def test_secrets_that_overlap_leave_no_part_showing():
    assert Redactor(["abcdefgh12", "gh12345678"]).text("abcdefgh12345678!") == f"{MASK}!"


@pytest.mark.parametrize(
    ("text", "card"),
    [
        ("4111111111111111", "4111111111111111"),
        ("pay 5555-5555-5555-4444.", "5555-5555-5555-4444"),
        ("3782 822463 10005", "3782 822463 10005"),
        ("12 4242 4242 4242 4242 09 31", "4242 4242 4242 4242"),
        (" ".join("6011111111111117"), " ".join("6011111111111117")),
        ("pay 5555.5555.5555.4444.", "5555.5555.5555.4444"),
        ("4242.4242.4242.4242.123", "4242.4242.4242.4242"),
        ("3782.822463.10005", "3782.822463.10005"),
        ("4111.1111.1111.1112", None),
        ("4111.1111, 1111.1111", None),
        ("4111111111111112", None),
        ("1234567812345670", None),
        ("0.4111111111111111", None),
        ("4006381333931", None),
        ("994111111111111111", None),
    ],
)
def test_a_card_has_an_issuer_and_a_check_digit(text, card):
    assert list(find_cards(text))[:1] == ([card] if card else [])


def test_a_dotted_card_is_masked_and_decimals_need_no_search():
    assert scrub({"note": "It is 4111.1111.1111.1111"}) == {"note": f"It is {MASK}"}
    assert not may_hold_card(json.dumps([12.34, 56.78, 4111.1111] * 9 + [12.34] * 9).encode())


def scrub(value, *names):
    sensitive = Sensitive(names, common=True)
    if not sensitive.values_in(value):
        return value
    return sensitive.redactor(value).json(sensitive.mask(value))


@pytest.mark.parametrize(
    "value",
    [
        {"Member-ID": "Q481"},
        {"a": [{"memberId": {"b": "Q481"}}]},
        {"text": '{"member_id": "Q481"}'},
        {"text": json.dumps({"inner": json.dumps({"MEMBER_ID": "Q481"})})},
        'Found: {"memberId": "Q481", "a": 1}',
        "{'member_id': 'Q481'}",
        "a=1&member_id=Q481&b=2",
        "a=1&card%5Bcvc%5D=Q481",
        "<p:Member><p:MemberId kind='x'>Q481</p:MemberId></p:Member>",
        '<login user="ada" password="Q481"/>',
        "Name: Ada\nmember_id: Q481\n",
        {"newPassword": "Q481", "note": "it is Q481 now"},
        '{"cvv": "Q481',
    ],
)
def test_a_sensitive_value_is_found_under_its_name_in_any_form(value):
    assert "Q481" not in str(scrub(value, "member_id"))


def test_what_only_resembles_a_sensitive_value_is_kept():
    kept = {
        "next_page_token": "abc987",
        "shipping": "4 days",
        "has_password": True,
        "prior_authorization": "PA-1",
        "order": 41234,
        "error": "Invalid token: it has expired",
    }
    assert scrub({**kept, "cvv": 123}) == {**kept, "cvv": MASK}


def test_every_sensitive_value_of_a_long_list_is_masked_where_it_recurs():
    rows = [{"ssn": f"123-45-{n:04}", "note": f"Has 123-45-{n:04}."} for n in range(200)]
    assert scrub(rows, "ssn") == [{"ssn": MASK, "note": f"Has {MASK}."}] * 200
