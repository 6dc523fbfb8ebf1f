"""Inputs as speech-to-text writes them, with model-labelled values. None is a refusal."""

from datetime import UTC, datetime

import phonenumbers
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oktivo.core.speech import Region, Unclear, normalise, speak

US = Region("America/Chicago", "en-US", "US", "USD")
GB = Region("Europe/London", "en-GB", "GB", "GBP")
ES = Region("Europe/Madrid", "Spanish", "ES", "EUR")
FR = Region("Europe/Paris", "fr", "FR", "EUR")
DE = Region("Europe/Berlin", "de-DE", "DE", "EUR")
JP = Region("Asia/Tokyo", "ja", "JP", "JPY")
KW = Region("Asia/Kuwait", "en", "KW", "KWD")
BARE = Region()
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def rows(region, expected, inputs):
    """Text inputs are separated by semicolons."""
    inputs = inputs.split(";") if isinstance(inputs, str) else inputs
    return [(region, each, expected) for each in inputs]


TABLES = {
    "phone": [
        *rows(US, "+14155550100", "4155550100;(415) 555-0100;415.555.0100;1-415-555-0100"),
        *rows(US, "+14155550100", "+1 415 555 0100;tel:+14155550100;415, 555, 0100.;415–555–0100"),
        *rows(US, "+14155550100", [4155550100, "\u202a+1 415 555 0100\u202c"]),
        *rows(US, "+14155550100", "４１５５５５０１００"),
        *rows(US, "+14155550100", "four one five five five five zero one zero zero"),
        *rows(US, "+14155550100", "Four one five, triple five, oh one double oh."),
        *rows(US, "+14155550100", "plus one 415 555 o 1 o o;four-one-five 555 0100"),
        *rows(US, "+14155550100", "415 dash 555 0100"),
        *rows(US, "+14155552112", "415 555 twenty-one twelve"),
        *rows(US, "+442079460958", "+44 (0)20 7946 0958;011 44 20 7946 0958"),
        *rows(GB, "+442079460958", "020 7946 0958;0044 20 7946 0958"),
        *rows(GB, "+442079460958", "oh two oh 7946 oh nine five eight"),
        *rows(ES, "+34612345678", "seis uno dos tres cuatro cinco seis siete ocho"),
        *rows(ES, "+34612345678", "más 34 612 345 678"),
        *rows(FR, "+33612345678", "06 12 34 56 78;zéro six douze trente-quatre cinquante-six 78"),
        *rows(DE, "+4930123456", "null drei null eins zwo drei vier fünf sechs;030/123456"),
        *rows(Region(caller_number="+442079460000"), "+442079460958", "020 7946 0958"),
        *rows(Region(caller_number="anonymous"), None, "020 7946 0958"),
        *rows(BARE, None, "4155550100"),
        *rows(US, None, ";555-0100;415 555 010;415 555 01000;1-800-FLOWERS;anonymous;0000000000"),
        *rows(US, None, "415 555 0100 extension 2;415 555 0100 or 0101;415 555 oh one hundred"),
        *rows(US, None, "415 555 0100 double;for one five 555 0100;415 555 01 no 02 00"),
        *rows(US, None, "415+5550100"),
        *rows(US, None, ["415 555 twenty one 1", True, 4155550100.5, -4155550100, "4" * 600]),
        *rows(FR, None, "06 12 34 quatre vingt 7;06 12 34 dix sept 7"),
    ],
    "email": [
        *rows(US, "ada.king@example.com", "ada.king@example.com;Ada.King@Example.COM"),
        *rows(US, "ada.king@example.com", "ada.king@example.com."),
        *rows(US, "ada.king@example.com", "ada dot king at example dot com"),
        *rows(US, "ada.king@example.com", "Ada dot King at example.com."),
        *rows(US, "ada.king@example.com", " ada.king @ example . com ;ada. king@example. com"),
        *rows(US, "ada.king@example.com", "a d a dot k i n g at example dot com"),
        *rows(US, "ada.king@example.com", "mailto:ada.king@example.com"),
        *rows(US, "ada.king@example.com", "A, D, A dot king at example period com"),
        *rows(US, "ada.king@example.com", "a as in apple d a dot king at sign example dot com"),
        *rows(US, "ada_k@example.com", "ada underscore k at example dot com"),
        *rows(US, "ada_k@example.com", "ada under score k@example.com"),
        *rows(US, "ada-k@example.com", "ada dash k at example dot com;ada hyphen k at example.com"),
        *rows(US, "ada+x@example.com", "ada plus x at example dot com"),
        *rows(US, "ada12@gmail.com", "ada 12 at gmail dot com;ada 1 2 at g mail dot com"),
        *rows(US, "anna@example.com", "a double n a at example dot com"),
        *rows(US, "dot@example.com", "dot@example.com"),
        *rows(GB, "kat@example.co.uk", "kat at example dot co dot uk"),
        *rows(ES, "ana.p@example.es", "ana punto p arroba example punto es"),
        *rows(ES, "ana_p@example.es", "ana guion bajo p arroba example punto es"),
        *rows(FR, "a-b@example.fr", "a tiret b arobase example point fr"),
        *rows(DE, "a.b@example.de", "a Punkt b at example Punkt de"),
        *rows(US, None, ";ada;ada at example;ada@@example.com;at example dot com;ada@example..com"),
        *rows(US, None, "my email is ada at example dot com;ada king at example dot com"),
        *rows(US, "ada@hotmail.com", "ada at hot mail dot com"),
        *rows(US, "a.vandyke@example.com", "a dot van dyke at example dot com"),
        *rows(US, None, "ada at example dot com x;ada at example dot com please"),
        *rows(US, None, "josé@example.com"),
        *rows(US, None, "it's a d a at example dot com;ada one at example dot com"),
        *rows(US, None, "dot at example dot com"),
        *rows(US, None, "k-i-n-g at example dot com;a. d. a. at example dot com"),
        *rows(US, None, "um a d a at example.com"),
        *rows(US, None, "ada underscore seven at example dot com"),
        *rows(US, None, ["ada@example.com, bo@example.com", "ada@example.com thanks", 12]),
    ],
    "code": [
        *rows(US, "AB12", "AB12;ab12;a b 1 2;A, B, 1, 2.;AB-12;ab 12;#AB12;A.B.1.2;a b one two"),
        *rows(US, "AB12", "alpha bravo one two;Alfa Bravo 12;ALPHA BRAVO ONE TWO;a b twelve"),
        *rows(US, "AB12", "A as in apple, B as in boy, one two;a for apple b like bob 12"),
        *rows(US, "AB12", "a b dash 12"),
        *rows(US, "X77", "x-ray double seven;X double 7;x seventy-seven"),
        *rows(US, "007", "007;zero zero seven;double zero seven"),
        *rows(US, "ONE", "ONE;o n e"),
        *rows(US, "123", [123]),
        *rows(US, "XKCD9", "xkcd niner"),
        *rows(ES, "B23", "b de Barcelona dos tres"),
        *rows(FR, "B23", "B comme Bernard deux trois"),
        *rows(DE, "B23", "B wie Berta zwo drei"),
        *rows(US, None, ";the code is AB12;bee one two;a b oh two;four o seven;B as in dog 12"),
        *rows(US, None, "double u 2"),
        *rows(US, None, "SIX 123;a twenty one;a b won too;a b 1 no 2;AB_12;ÄB12;a one hundred"),
        *rows(US, None, "um a b;unknown;UNKNOWN;None.;N/A;<pending>;ref 123"),
        *rows(US, "REF123", "REF123;ref-123;r e f 123"),
        *rows(US, None, "a b 1 bye;was 123;a b cat 1"),
        *rows(US, None, ["a b double", "straße1", 1.5, False]),
    ],
    "date": [
        *(row for day in ("2031-06-11", "2032-02-29", "2000-02-29", "1948-12-31", "2031-01-01")
          for row in rows(US, day, [day, f" {day} ", day.replace("-", "–")])),
        *rows(US, None, ";tomorrow;today;next Tuesday;June 11;June 11, 2031;11 June;the eleventh"),
        *rows(US, None, "mañana"),
        *rows(US, None, "06/11/2031;11/06/2031;11.06.2031;2031/06/11;31-06-11;2031-6-11;2031-06"),
        *rows(US, None, "2031"),
        *rows(US, None, "2031-02-29;2100-02-29;2031-06-31;2031-13-01;2031-00-10;0000-01-01"),
        *rows(US, None, "2031-W24-3"),
        *rows(US, None, ["2031-06-11T23:30:00Z", "2031-06-11 or 12", 20310611, True]),
    ],
    "time": [
        *(row for clock in ("15:30", "00:00", "09:05", "12:00", "23:59")
          for row in rows(US, clock, [clock, f"{clock}:00", f"{clock}:00.000", f" {clock}\n"])),
        *rows(US, None, ";3pm;3:30;03:30 pm;3:30 PM;half past three;noon;midnight;15;1530;15.30"),
        *rows(US, None, "15h30"),
        *rows(US, None, "24:00;25:00;15:60;15:30:45;15:30Z;15:30:00-05:00;2031-06-11T15:30"),
        *rows(US, None, "15:30-16:00"),
        *rows(US, None, [1530, 15.3]),
    ],
    "datetime": [
        *rows(US, "2031-06-11T15:30:00-05:00", "2031-06-11T15:30;2031-06-11T15:30:00"),
        *rows(US, "2031-06-11T15:30:00-05:00", "2031-06-11 15:30"),
        *rows(US, "2031-06-11T15:30:00-05:00", "2031-06-11T20:30Z;2031-06-11t20:30:00z"),
        *rows(US, "2031-06-11T15:30:00-05:00", "2031-06-11T20:30:00.000Z"),
        *rows(US, "2031-06-11T15:30:00-05:00", "2031-06-11T15:30:00-05:00;2031-06-11T15:30-0500"),
        *rows(US, "2031-06-11T15:30:00-05:00", "2031-06-11T22:30+02"),
        *rows(US, "2031-06-11T15:30:00-05:00", "2031-06-12T02:00:00+05:30"),
        *rows(US, "2031-06-11T15:30:00-05:00", " 2031-06-11 15:30:00 -05:00"),
        *rows(US, "2031-01-11T15:30:00-06:00", "2031-01-11T15:30;2031-01-11T21:30Z"),
        *rows(US, "2031-03-09T03:00:00-05:00", "2031-03-09T03:00"),
        *rows(US, "2031-03-09T01:59:00-06:00", "2031-03-09T01:59"),
        *rows(US, "2031-11-02T01:30:00-05:00", "2031-11-02T01:30-05:00"),
        *rows(US, "2031-11-02T01:30:00-06:00", "2031-11-02T01:30-06:00"),
        *rows(GB, "2031-06-11T15:30:00+01:00", "2031-06-11T15:30"),
        *rows(JP, "2031-06-12T05:30:00+09:00", "2031-06-11T20:30Z"),
        *rows(BARE, "2031-06-11T15:30:45+00:00", "2031-06-11T15:30:45"),
        *rows(GB, None, "2031-03-30T01:30;2031-10-26T01:30"),
        *rows(US, None, "2031-03-09T02:30;2031-11-02T01:30;;2031-06-11;15:30;tomorrow at 3"),
        *rows(US, None, "2031-06-11T15"),
        *rows(US, None, "2031-06-11 3:30 pm;2031-06-11 03:30 PM;06/11/2031 15:30;2031-06-31T15:30"),
        *rows(US, None, "2031-06-11T24:00;2031-06-11T15:30 CST;2031-06-11T15:30+25:00"),
        *rows(US, None, "0001-01-01T00:00Z"),
        *rows(US, None, ["9999-12-31T23:59", "2031-06-11T15:30:60", 1938976200]),
    ],
    "money": [
        *rows(US, 12.5, [12.5, "12.5", "12.50", "$12.50", "$ 12.50"]),
        *rows(US, 12.5, ["12.50 USD", "usd 12.5", "12,50"]),
        *rows(US, 1250, [1250, 1250.0, "1250", "$1,250", "1,250.00", "1250 dollars", "1 250"]),
        *rows(US, 1.25, [1.25]),
        *rows(US, 0.5, ".50;0.5"),
        *rows(US, -5, [-5, "-$5"]),
        *rows(US, 1234567.89, "$1,234,567.89"),
        *rows(DE, 1250.5, "1.250,50 €;1250,5;1250.50;EUR 1 250,50"),
        *rows(GB, 20, "£20;20 pounds"),
        *rows(JP, 1250, "¥1,250;1250"),
        *rows(KW, 1.255, [1.255, "1.255"]),
        *rows(US, None, [12.345, 0.1 + 0.2, 1e30, True, "12.345", "1.250", "€12"]),
        *rows(US, None, ["12 cents", "12k", ""]),
        *rows(US, None, "twelve fifty;12 50;1,25,0;12-15;about 12;1e3;NaN;$;.;12.50.1;(12)"),
        *rows(DE, None, "1,250;1.250;$12"),
        *rows(JP, None, [12.5]),
        *rows(KW, None, "1,250"),
    ],
}  # fmt: skip


def read(value, type_name, region, when=""):
    try:
        return normalise(value, type_name, region, when)
    except Unclear:
        return None


@pytest.mark.parametrize("type_name", TABLES)
def test_a_value_is_read_for_certain_or_refused(type_name):
    table = TABLES[type_name]
    assert len(table) >= 40
    got = [(heard, read(heard, type_name, region), expected) for region, heard, expected in table]
    assert [row for row in got if row[1] != row[2]] == []


@pytest.mark.parametrize("type_name", TABLES)
def test_a_normalised_value_stays_as_it_is(type_name):
    for region, _, value in TABLES[type_name]:
        assert value is None or normalise(value, type_name, region) == value


@pytest.mark.parametrize(
    ("value", "type_name", "region", "said"),
    [
        ("+14155550100", "phone", US, "4 1 5, 5 5 5, 0 1 0 0"),
        ("+442079460958", "", US, "+4 4, 2 0, 7 9 4 6, 0 9 5 8"),
        ("AB12", "code", US, "A B 1 2"),
        ("a.k@example.com", "email", US, "a dot k at example dot com"),
        ("2031-06-11", "date", US, "Wednesday, June 11, 2031"),
        ("2031-06-11", "", ES, "miércoles, 11 de junio de 2031"),
        ("2031-06-11", "date", Region(language="multi"), "Wednesday, June 11, 2031"),
        ("2031-06-11", "date", JP, "2031年6月11日水曜日"),
        ("15:30", "time", US, "3:30 PM"),
        ("2031-06-11T20:30:00Z", "datetime", US, "Wednesday, June 11, 2031, 3:30 PM"),
        (12.5, "money", US, "$12.50"),
        (1250, "money", DE, "1.250,00 €"),
        (12.345, "money", US, "12.345"),
        (["15:30", None, "Ada"], "", GB, "15:30, Ada"),
        (True, "", US, "yes"),
        (False, "", DE, "nein"),
        (1, "", US, "1"),
        (
            {"newPatient": True, "at": "15:30", "note": None},
            "",
            US,
            "new patient: yes, at: 3:30 PM",
        ),
    ],
)
def test_a_value_is_said_in_the_agents_language(value, type_name, region, said):
    assert speak(value, type_name, region) == said


def test_past_and_future_follow_the_agents_own_day():
    late = Region("America/Chicago", now=datetime(2031, 6, 12, 3, tzinfo=UTC))
    assert read("2031-06-11", "date", late, "future") == "2031-06-11"
    assert read("2031-06-12", "date", late, "past") is None
    assert read("2031-06-11T22:01", "datetime", late, "future")
    with pytest.raises(Unclear, match="Wednesday, 2031-06-11, in the time zone America/Chicago"):
        normalise("2031-06-11T21:59", "datetime", late, "future")


@quick
@given(st.sampled_from(sorted(phonenumbers.SUPPORTED_REGIONS)), st.sampled_from([US, GB, FR]))
def test_a_spoken_phone_number_reads_back(country, region):
    number = phonenumbers.example_number(country)
    value = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
    assert normalise(speak(value, "phone", region), "phone", region) == value


@quick
@given(
    st.one_of(
        st.tuples(st.just("code"), st.from_regex(r"[A-Z0-9]{1,12}", fullmatch=True)),
        st.tuples(st.just("money"), st.integers(0, 10**11).map(lambda cents: cents / 100)),
        st.tuples(
            st.just("email"),
            st.from_regex(r"x[a-z]{3}([._-]q[a-z0-9])?@example\.com", fullmatch=True),
        ),
    ),
    st.sampled_from([US, GB, ES, FR, DE]),
)
def test_a_spoken_value_reads_back(typed, region):
    type_name, value = typed
    assert normalise(speak(value, type_name, region), type_name, region) == value


@quick
@given(st.integers(10**9, 3 * 10**9), st.sampled_from([US, GB, JP]))
def test_a_time_keeps_its_instant(seconds, region):
    moment = datetime.fromtimestamp(seconds, UTC)
    local = normalise(moment.isoformat(), "datetime", region)
    assert datetime.fromisoformat(local).timestamp() == seconds
    assert read(local[:19], "datetime", region) in (local, None)


@quick
@given(st.text(max_size=30) | st.floats() | st.integers())
def test_any_input_is_read_or_refused_and_never_crashes(value):
    for type_name in TABLES:
        if (first := read(value, type_name, BARE)) is not None:
            assert normalise(first, type_name, BARE) == first
