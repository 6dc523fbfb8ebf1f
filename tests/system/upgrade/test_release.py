"""What the release stored is whole after an upgrade, and keeps working."""

from base64 import b64encode

import pytest
from standardwebhooks import Webhook

from tests.support.browser import Site, follow_links
from tests.support.servers import wait_for
from tests.support.tenants import Api, data

CLINIC_KEY = "sk_live_9f8e7d6c5b4a39281706"
BOOKING_AUTH = f"Basic {b64encode(b'clinic:book-password').decode()}"


def list_losses(before, now, where):
    """The places where an answer lacks what it had. New fields are welcome."""
    if isinstance(before, dict) and isinstance(now, dict):
        for name, value in before.items():
            yield from list_losses(value, now.get(name, ...), f"{where}.{name}")
    elif isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        for old, new in zip(before, now, strict=True):
            name = old.get("toolName", "") if isinstance(old, dict) else ""
            yield from list_losses(old, new, f"{where}[{name}]")
    elif before != now:
        yield where


def sign_in(upgraded, email):
    site = Site(upgraded.server)
    response = site.post("/login", data={"email": email, "password": upgraded.password})
    assert response.status_code == 302
    # Signing in replaces the token.
    site.cookies.delete("csrftoken", domain="")
    site.headers["X-CSRFToken"] = response.cookies["csrftoken"]
    return site


@pytest.fixture(scope="module")
def site(upgraded):
    return sign_in(upgraded, upgraded.admin)


@pytest.fixture
def invoke(upgraded):
    def invoke(name, arguments=None, agent="front", **fields):
        return upgraded.api.invoke(upgraded.agents[agent], arguments, name, **fields)

    return invoke


def test_the_api_answers_all_that_it_did(upgraded):
    losses = {
        place
        for path, before in upgraded.answers.items()
        for place in list_losses(before, upgraded.answers_now[path].get("data"), path)
    }
    # That tool's key has moved out of its header.
    assert {place for place in losses if "[chart]" not in place} == set()


def test_every_page_opens_and_none_shows_a_secret(upgraded, site):
    pages = follow_links(site, "/", *upgraded.drafts.values(), within="(?!/api/|/playground/)")
    assert {f"/logs/{call['logId']}" for call in upgraded.calls.values()} <= pages.keys()
    secrets = (CLINIC_KEY, "diary-token", "book-password", "hill-token", "adas-token")
    assert [path for path, text in pages.items() if any(s in text for s in secrets)] == []


def test_a_member_sees_their_customers_tools_and_no_others(upgraded):
    site = sign_in(upgraded, upgraded.editor)
    shown = {name for name, id in upgraded.tools.items() if site.get(f"/tools/{id}").is_success}
    assert shown == {"find", "hours"}
    assert site.get("/").is_success


def test_a_key_that_had_every_scope_still_manages_the_organization(upgraded):
    assert data(upgraded.api.get("/signing-secret"))["secret"] == upgraded.signingSecret
    reader = Api(upgraded.server, upgraded.readKey)
    assert reader.get("/dynamic-tool-logs").is_success
    assert reader.get("/signing-secret").status_code == 403


def test_each_kind_of_credential_is_still_sent(upgraded, invoke, endpoint):
    for name, fields in (("find", {}), ("calendar", {"user": {"id": "ada"}}), ("notify", {})):
        assert invoke(name, **fields)["success"], name
    connected, from_vault, signed = endpoint.requests
    assert connected.headers["Authorization"] == "Bearer diary-token"
    assert from_vault.headers["X-Calendar"] == "adas-token"
    assert Webhook(upgraded.signingSecret).verify(signed.body, dict(signed.headers))
    assert invoke("reserve", {"slot": "11:00"})["result"] == "Booked"


@pytest.mark.parametrize("version", [None, 1])
def test_a_key_that_was_typed_into_a_header_is_sent_and_never_shown(
    version, upgraded, invoke, endpoint
):
    result = invoke("chart", conversationId="c1", version=version)
    [request] = endpoint.requests
    # With the conversation's saved value and its variable.
    assert (request.target, request.headers["X-Clinic-Key"]) == ("/charts/P-7/north", CLINIC_KEY)
    tool = f"/shared-tools/{upgraded.tools['chart']}"
    for path in (tool, f"{tool}/revisions", "/dynamic-tool-logs"):
        assert CLINIC_KEY not in upgraded.api.get(path).raise_for_status().text, path
    assert result["success"]


def test_no_table_keeps_a_typed_key_in_clear(upgraded):
    with upgraded.database.cursor() as cursor:
        for table in upgraded.database.introspection.table_names():
            cursor.execute(f"SELECT * FROM {table}")
            assert CLINIC_KEY not in str(cursor.fetchall()), table


def test_versions_run_as_they_were_published(invoke, endpoint):
    invoke("hours", agent="hill")
    invoke("book", {"slot": "12:00"}, version=1)
    pinned, named = endpoint.requests
    assert (pinned.target, pinned.headers["X-API-Key"]) == ("/", "hill-token")
    assert (named.target, named.headers["Authorization"]) == ("/v1/visits", BOOKING_AUTH)


def test_no_earlier_write_is_sent_twice(invoke, endpoint):
    resent = invoke("book", {"slot": "9:00"}, conversationId="c1", callId="call-1")
    repeated = invoke("book", {"slot": "9:00"}, conversationId="c1")
    assert resent["result"]["id"] == repeated["result"]["id"] == "P-7"
    assert "alreadyDone" in repeated["result"]
    assert endpoint.requests == []


def test_an_unknown_write_holds_back_repeats_and_is_sent_again_under_its_key(
    upgraded, site, invoke, endpoint
):
    assert invoke("book", {"slot": "10:00"}, conversationId="c4")["outcome"] == "unknown"
    assert endpoint.requests == []
    unknown = upgraded.calls["unknown"]
    site.post(f"/logs/{unknown['logId']}/settle", data={"decision": "send_again"})
    [request] = endpoint.requests
    assert request.json() == {"slot": "10:00"}
    assert request.headers["Idempotency-Key"] == upgraded.idempotencyKey
    assert upgraded.api.log(unknown)["outcome"] == "succeeded"


def test_a_held_call_is_approved_and_runs_once(upgraded, endpoint):
    hold = upgraded.calls["held"]["confirmation"]["id"]
    path = f"/agents/{upgraded.agents['front']}/confirmations/{hold}"
    for _ in range(2):
        assert upgraded.api.post(path, json={"decision": "approve"}).json()["success"]
    assert [request.json() for request in endpoint.requests] == [{"amount": 12.5}]


def test_a_chat_goes_on_and_can_be_erased(upgraded):
    api, agent = upgraded.api, f"/agents/{upgraded.agents['front']}"
    data(api.post(f"{agent}/chat", json={"message": "And now?", "conversationId": "chat"}))
    assert all(said in str(upgraded.model.last) for said in ("I am Ada", "P-7", "have found you"))
    data(api.delete(f"{agent}/conversations/chat"))
    assert data(api.get("/dynamic-tool-logs?conversationId=chat")) == []


def test_a_deleted_tool_is_restored_and_published(upgraded, invoke, endpoint):
    data(upgraded.api.post(f"/shared-tools/{upgraded.tools['retired']}/restore", json={}))
    version = data(upgraded.api.post(f"/agents/{upgraded.agents['front']}/versions"))["version"]
    assert (version, invoke("retired", version=version)["success"]) == (2, True)


@pytest.mark.parametrize(
    ("name", "arguments", "header", "value"),
    [
        ("book", {"slot": "13:00"}, "Authorization", BOOKING_AUTH),
        ("chart", {}, "X-Clinic-Key", CLINIC_KEY),
    ],
)
def test_a_draft_is_saved_and_keeps_its_credential(
    name, arguments, header, value, upgraded, site, invoke, endpoint
):
    last_step = upgraded.drafts[name].replace("step=basics", "step=verify")
    if name == "chart":
        # The draft moves its typed key to Auth, so the wizard wants a test.
        site.post(
            last_step,
            data={"do": "test", "test-saved.patient": "P-7", "test-variable.branch": "north"},
        )
        wait_for(lambda: "The test passed" in site.get(last_step).text)
    assert site.post(last_step, data={"do": "save"}).headers.get("location") == "/tools"
    tool = data(upgraded.api.get(f"/shared-tools/{upgraded.tools[name]}"))
    assert tool["toolDescription"] == "Half rewritten"
    assert CLINIC_KEY not in str(tool)
    invoke(name, arguments, conversationId="c1" if name == "chart" else "c5")
    assert endpoint.requests[-1].headers[header] == value
