import pytest

from oktivo.core.cards import find_cards
from oktivo.core.transfer_numbers import explain_bad_number, tidy_number


@pytest.mark.parametrize(
    ("text", "cards"),
    [
        ("4111111111111111", ["4111111111111111"]),
        ("It is 4111-1111-1111-1111 12 30", ["4111-1111-1111-1111"]),
        ("3782 822463 10005", ["3782 822463 10005"]),
        (" ".join("5555555555554444"), [" ".join("5555555555554444")]),
        ("4111111111111112", []),
        ("0.4111111111111111", []),
        ("1111111111111117", []),
        ("+1 415 555 0123", []),
    ],
)
def test_a_card_is_told_from_other_long_numbers(text, cards):
    assert list(find_cards(text)) == cards


@pytest.mark.parametrize(
    ("written", "dialled"),
    [
        ("+1 (415) 555-0123", "+14155550123"),
        ("tel:+1.415.555.0123", "+14155550123"),
        ("\u202a+44 (0)20 7946 0958\u202c", "+442079460958"),
        ("0044 (0)20 7946 0958", "00442079460958"),
        ("２０４", "204"),
        ("sip:front-desk@example.com", "sip:front-desk@example.com"),
    ],
)
def test_a_transfer_number_is_taken_as_people_write_it(written, dialled):
    assert tidy_number(written) == dialled
    assert explain_bad_number(dialled) == ""


@pytest.mark.parametrize(
    ("written", "cause"),
    [("+1 415", "country code"), ("front desk", "Enter a phone"), ("sip:", "Enter a phone")],
)
def test_what_cannot_be_dialled_is_explained(written, cause):
    assert cause in explain_bad_number(tidy_number(written))
