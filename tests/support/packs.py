"""Installs a pack through its page, and takes it through a call against a loopback stand-in."""

from urllib.parse import urlsplit

from tests.support.endpoint import Answer
from tests.support.tenants import data
from tools_app.packs.catalog import PACKS

SID = "AC" + "0a" * 16
ANSWERS = {
    "cal": {
        "CAL_API_KEY": " cal_live_5f1c9e7b3d ",
        "CAL_EVENT_TYPE_ID": "https://app.cal.com/event-types/734912?tabName=setup",
        "CAL_TIME_ZONE": "America/Chicago",
    },
    "google-calendar": {
        "GOOGLE_CLIENT_ID": "1-a.apps.googleusercontent.com",
        "GOOGLE_CLIENT_SECRET": "google-client-secret",
    },
    "twilio": {
        "TWILIO_ACCOUNT_SID": SID,
        "TWILIO_AUTH_TOKEN": "twilio-auth-token",
        "TWILIO_FROM_NUMBER": "+1 (312) 555-0142",
    },
    "slack": {
        "SLACK_BOT_TOKEN": "xoxb-1-slack-token",
        "SLACK_CHANNEL_ID": "https://harbour.slack.com/archives/C0123456789",
    },
}
ADA = {"name": 'Ada "Addie" King', "phone": "four one five, 555 0100"}
EMAIL = "ada dot king at example dot com"
BOOKING = {
    "uid": "b7Kq",
    "status": "accepted",
    "start": "2061-06-15T14:00:00.000Z",
    "attendees": [{"name": "Ada King", "email": "Ada.King@example.com"}],
    "hosts": [{"email": "host@example.com"}],
}
SLOT = {"start": "2061-06-15T20:30:00.000Z", "end": "2061-06-15T21:00:00.000Z"}
MOVED = {"status": "success", "data": {**BOOKING, **SLOT}}
REPLIES = {
    "GET /v2/slots": {"status": "success", "data": {"2061-06-15": [SLOT]}},
    "POST /v2/bookings": MOVED,
    "GET /v2/bookings": {"status": "success", "data": [BOOKING]},
    "POST /v2/bookings/b7Kq/reschedule": MOVED,
    "POST /v2/bookings/b7Kq/cancel": {"status": "success", "data": {"status": "cancelled"}},
    "POST /calendar/v3/freeBusy": {"calendars": {"primary": {"busy": [SLOT]}}},
    "POST /calendar/v3/calendars/primary/events": {
        "status": "confirmed",
        "start": {"dateTime": "2061-06-15T16:00:00-05:00"},
    },
    f"POST /2010-04-01/Accounts/{SID}/Messages.json": {"status": "queued", "error_code": None},
    "POST /api/chat.postMessage": {"ok": True, "channel": "C0123456789"},
}
_FOUND = {"booking_id": "b7Kq", "start": "2061-06-15T09:00"}
# Every tool of each pack, in an order that its rules allow.
CALLS = {
    "cal": {
        "cal_list_slots": {"day": "2061-06-15"},
        "cal_book": {"start": "2061-06-15T15:30", "email": EMAIL, **ADA},
        "cal_find_bookings": {"email": EMAIL, "day": "2061-06-15"},
        "cal_move": {**_FOUND, "new_start": "2061-06-15T15:30"},
        "cal_cancel": _FOUND,
    },
    "google-calendar": {
        "calendar_find_free_times": {"earliest": "2061-06-15T09:00", "latest": "2061-06-15T17:00"},
        "calendar_add_event": {
            "start": "2061-06-15T16:00",
            "end": "2061-06-15T16:30",
            "reason": "Check-up",
            **ADA,
        },
    },
    "twilio": {"twilio_send_text": {"to": ADA["phone"], "message": "Harbour: 1 Quay St & Pier"}},
    "slack": {"slack_post_message": {"message": "Please call me back.", **ADA}},
}


def install(site, slug, *agents, **fields):
    sent = {**ANSWERS[slug], "agents": list(agents), **fields}
    response = site.post(f"/tools/packs/{slug}", data=sent)
    assert response.status_code == 200, response.text
    return response.text


class PackCall:
    """One conversation with an agent that has the pack, with its slot bound to `endpoint`."""

    def __init__(self, site, api, endpoint, slug):
        self.api, self.slug, self.turn, self.lines = api, slug, 0, []
        self.agent = api.add_agent(timeZone="America/Chicago", country="US")
        assert "is installed" in install(site, slug, self.agent)
        [slot] = data(api.get(f"/agents/{self.agent}"))["connections"]
        auth = PACKS[slug].fill_connection(ANSWERS[slug])["auth"]
        if auth["type"] == "oauth2":
            auth = {"type": "bearer", "token": "google-access-token"}
        stand_in = {"name": "Stand-in", "baseUrl": endpoint.url, "auth": auth}
        connection = data(api.post("/connections", json=stand_in))["connectionId"]
        rebound = data(api.patch(f"/agents/{self.agent}", json={"connections": {slot: connection}}))
        assert rebound["connections"] == {slot: connection}
        self.replies = dict(REPLIES)
        endpoint.handler = lambda sent: Answer(
            self.replies[f"{sent.method} {urlsplit(sent.target).path}"]
        )

    def run(self, name, /, **changes):
        """The call's last result, after a yes to its read-back."""
        self.turn += 1
        result = self.api.invoke(
            self.agent,
            {**CALLS[self.slug][name], **changes},
            toolName=name,
            conversationId="call",
            variables={"caller_number": "+14155550100"},
            turn=self.turn,
            callerSaid="Yes",
        )
        if result["outcome"] != "held":
            return result
        assert result["result"]["say"] not in self.lines[-1:]
        self.lines.append(result["result"]["say"])
        return self.run(name, **changes)

    def run_all(self):
        return [self.run(name)["result"] for name in CALLS[self.slug]]
