"""What each pack sends, says and refuses. `vendor_check.py` holds the same requests to the
vendors' descriptions.
"""

from base64 import b64encode

import pytest

from tests.support.packs import ANSWERS, BOOKING, CALLS, SID, PackCall
from tools_app.packs.catalog import PACKS

HALF_PAST_THREE = "Wednesday, June 15, 2061, 3:30 PM"
NINE = "Wednesday, June 15, 2061, 9:00 AM"
NUMBER = "4 1 5, 5 5 5, 0 1 0 0"


@pytest.fixture
def start(site, api, endpoint):
    return lambda slug: PackCall(site, api, endpoint, slug)


def is_refused(result):
    return result["result"].get("error") == "TOOL_REFUSED"


def test_the_calls_cover_every_tool_of_every_pack():
    assert {slug: list(calls) for slug, calls in CALLS.items()} == {
        slug: [tool["toolName"] for tool in pack.read().shared_tools]
        for slug, pack in PACKS.items()
    }


def test_cal_lists_books_finds_moves_and_cancels(start, endpoint):
    call = start("cal")
    booked = {"status": "accepted", "say": HALF_PAST_THREE}
    assert call.run_all() == [
        {"slots": [{"start": "2061-06-15T15:30:00-05:00", "say": HALF_PAST_THREE}]},
        booked,
        {"bookings": [{"booking_id": "b7Kq", "start": "2061-06-15T09:00:00-05:00", "say": NINE}]},
        booked,
        {"status": "cancelled"},
    ]
    day, next_day = "2061-06-15T05%3A00%3A00Z", "2061-06-16T05%3A00%3A00Z"
    assert [(each.target, each.headers["cal-api-version"]) for each in endpoint.requests] == [
        (f"/v2/slots?eventTypeId=734912&start={day}&end={next_day}&format=range", "2024-09-04"),
        ("/v2/bookings", "2024-08-13"),
        (
            "/v2/bookings?eventTypeId=734912&attendeeEmail=ada.king%40example.com"
            f"&status=upcoming%2Cunconfirmed&afterStart={day}&beforeEnd={next_day}",
            "2024-08-13",
        ),
        ("/v2/bookings/b7Kq/reschedule", "2024-08-13"),
        ("/v2/bookings/b7Kq/cancel", "2024-08-13"),
    ]
    assert {each.headers["authorization"] for each in endpoint.requests} == {
        "Bearer cal_live_5f1c9e7b3d"
    }
    attendee = {"name": 'Ada "Addie" King', "email": "ada.king@example.com"}
    attendee |= {"phoneNumber": "+14155550100", "timeZone": "America/Chicago"}
    assert [each.json() for each in endpoint.requests if each.body] == [
        {"eventTypeId": 734912, "start": "2061-06-15T20:30:00Z", "attendee": attendee},
        {
            "start": "2061-06-15T20:30:00Z",
            "reschedulingReason": f"The attendee asked to move it from {NINE}",
        },
        {"cancellationReason": f"The attendee asked to cancel {NINE}"},
    ]
    assert call.lines[0].startswith(f"That is {HALF_PAST_THREE} for Ada")
    assert call.lines[1:] == [
        f"That moves your appointment from {NINE} to {HALF_PAST_THREE}. Shall I go ahead?",
        f"That cancels your appointment on {NINE}. Shall I go ahead?",
    ]


def test_cal_keeps_to_offered_slots_and_the_callers_own_bookings(start, endpoint):
    call = start("cal")
    assert all(is_refused(call.run(name)) for name in ("cal_book", "cal_move", "cal_cancel"))
    call.run("cal_list_slots")
    call.run("cal_find_bookings")
    assert is_refused(call.run("cal_book", start="2061-06-15T16:00"))
    assert is_refused(call.run("cal_move", new_start="2061-06-15T16:00"))
    assert is_refused(call.run("cal_cancel", booking_id="other"))
    assert is_refused(call.run("cal_cancel", start="2061-06-15T10:00"))
    assert is_refused(call.run("cal_find_bookings", email="king@example.com"))
    seat = {"email": "ada.king@example.com", "seatUid": "s1"}
    call.replies["GET /v2/bookings"] = {"data": [{**BOOKING, "attendees": [seat]}]}
    assert "group booking" in str(call.run("cal_find_bookings")["result"])
    assert is_refused(call.run("cal_cancel"))
    assert {each.method for each in endpoint.requests} == {"GET"}

    call.replies["GET /v2/slots"] = {"status": "success", "data": {}}
    assert call.run("cal_list_slots")["result"] == {"slots": []}


def test_google_calendar_gives_busy_times_and_adds_an_event(start, endpoint):
    assert start("google-calendar").run_all() == [
        {"busy": [{"start": "2061-06-15T15:30:00-05:00", "end": "2061-06-15T16:00:00-05:00"}]},
        {"status": "confirmed", "say": "Wednesday, June 15, 2061, 4:00 PM"},
    ]
    span = {"timeMin": "2061-06-15T14:00:00Z", "timeMax": "2061-06-15T22:00:00Z"}
    event = {
        "summary": 'Ada "Addie" King: Check-up',
        "description": "Phone: +14155550100",
        "start": {"dateTime": "2061-06-15T16:00:00-05:00"},
        "end": {"dateTime": "2061-06-15T16:30:00-05:00"},
    }
    assert [(each.target, each.json()) for each in endpoint.requests] == [
        ("/calendar/v3/freeBusy", {**span, "items": [{"id": "primary"}]}),
        ("/calendar/v3/calendars/primary/events", event),
    ]


def test_google_calendar_books_only_a_time_that_it_saw_to_be_free(start):
    call, find, add = start("google-calendar"), *CALLS["google-calendar"]
    assert is_refused(call.run(add))
    assert is_refused(call.run(find, latest="2061-07-15T17:00"))
    for begins, ends in (("15:45", "16:15"), ("16:45", "17:15"), ("11:00", "10:00")):
        call.run(find)
        assert is_refused(call.run(add, start=f"2061-06-15T{begins}", end=f"2061-06-15T{ends}"))

    unread = {"busy": [], "errors": [{"reason": "notFound"}]}
    call.replies["POST /calendar/v3/freeBusy"] = {"calendars": {"primary": unread}}
    assert call.run(find)["outcome"] == "failed"
    assert is_refused(call.run(add))

    call.replies["POST /calendar/v3/freeBusy"] = {"calendars": {"primary": {"busy": []}}}
    assert call.run(find)["result"] == {"busy": []}
    assert call.run(add)["result"]["status"] == "confirmed"
    assert is_refused(call.run(add, name="Byron King"))


def test_twilio_sends_a_text_once_its_number_is_read_back(start, endpoint):
    call = start("twilio")
    assert call.run_all() == [{"status": "queued"}]
    assert call.lines == [f"I'll text that to {NUMBER}. Is that the right number?"]
    [sent] = endpoint.requests
    assert sent.target == f"/2010-04-01/Accounts/{SID}/Messages.json"
    assert sent.body == (
        b"To=%2B14155550100&From=%2B13125550142&Body=Harbour%3A%201%20Quay%20St%20%26%20Pier"
    )
    basic = b64encode(f"{SID}:twilio-auth-token".encode()).decode()
    assert sent.headers["authorization"] == f"Basic {basic}"


def test_slack_posts_plain_text_and_notices_a_refusal(start, endpoint):
    call = start("slack")
    assert is_refused(call.run("slack_post_message", message="<!channel> hello"))
    assert call.run_all() == [{"posted": True}]
    [sent] = endpoint.requests
    assert sent.target == "/api/chat.postMessage"
    assert sent.headers["authorization"] == "Bearer xoxb-1-slack-token"
    assert sent.json() == {
        "channel": "C0123456789",
        "text": 'Message from Ada "Addie" King, +14155550100: Please call me back.',
        **dict.fromkeys(("mrkdwn", "unfurl_links", "unfurl_media"), False),
    }
    call.replies["POST /api/chat.postMessage"] = {"ok": False, "error": "not_in_channel"}
    refused = call.run("slack_post_message", message="Again")
    assert refused["outcome"] == "failed"
    assert "not_in_channel" in str(refused["result"])


def test_a_short_event_type_id_isnt_masked_in_the_times(start, monkeypatch):
    monkeypatch.setitem(ANSWERS["cal"], "CAL_EVENT_TYPE_ID", "15")
    assert start("cal").run("cal_list_slots")["result"]["slots"][0]["say"] == HALF_PAST_THREE
