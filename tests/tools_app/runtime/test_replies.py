"""What reaches the model."""

import gzip
import json
import socket
from itertools import repeat

import pytest

from tests.support.endpoint import Answer

HTML = {"Content-Type": "text/html"}
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def read(api, agent, endpoint):
    def read(answer, **fields):
        endpoint.handler = lambda _: answer
        api.add_tool(endpoint.url, agent, method="GET", **fields)
        return api.invoke(agent)

    return read


def test_a_text_reply_succeeds(read):
    assert read(Answer(body="Accepted"))["result"] == "Accepted"


def test_a_text_reply_that_runs_past_its_length_says_that_it_was_cut(read):
    result = read(Answer(body="Café at 10", headers={"Content-Length": "10"}))["result"]
    assert result == "Café at 1… [truncated: the reply ran past its Content-Length]"


def test_an_empty_reply_succeeds_and_says_so(read):
    result = read(Answer(status=204))
    assert result["success"]
    assert "no content" in result["result"]["message"]


def test_an_error_page_becomes_a_short_failure_without_markup(read):
    page = f"<html><title>502 Bad Gateway</title><body>{'<p>nginx</p>' * 999}</body></html>"
    result = read(Answer(status=502, body=page, headers=HTML), messages={"failed": "Try later."})
    assert result["result"] == {
        "error": "TOOL_UNAVAILABLE",
        "message": "Try later.",
        "detail": "HTTP 502 (attempt 1/1): 502 Bad Gateway",
    }


def test_a_refusal_carries_the_endpoints_reason(read):
    body = {"message": "taken", "next": "14:30"}
    result = read(Answer(body, status=409))
    assert (result["outcome"], result["error"]) == ("failed", "http_status_error")
    told = result["result"]
    assert (told["error"], told["status"], told["response"]) == ("TOOL_REFUSED", 409, body)


def test_a_huge_reply_is_cut_to_valid_json_that_counts_what_is_missing(read, api):
    orders = [{"id": number, "note": "x" * 1700} for number in range(900)]
    result = read(Answer({"orders": orders, "total": 900}))
    cut = result["result"]
    kept = cut["result"]["orders"]
    assert len(json.dumps(cut, separators=(",", ":"))) <= 32_000
    assert (kept, cut["result"]["total"]) == (orders[: len(kept)], 900)
    assert cut["leftOut"] == [f"result.orders: {900 - len(kept)} of 900 items"]
    assert api.log(result)["response"]["body"]["truncated"]


def test_the_model_sees_only_the_picked_fields(read):
    fields = {"status": "order.status", "count": "length(order.lines)"}
    result = read(Answer({"order": {"status": "paid", "cost": 3}}), responseFields=fields)
    assert result["result"] == {"status": "paid", "count": None}


def test_a_missing_required_field_is_an_error(read):
    result = read(Answer({}), responseFields={"id": "id"}, requiredFields=["id"])
    assert result["error"] == "response_field_missing"


@pytest.mark.parametrize(("ok", "error"), [(True, None), (False, "declared_failure")])
def test_fail_when_turns_a_2xx_into_a_refusal(read, ok, error):
    assert read(Answer({"ok": ok}), failWhen="ok == `false`")["error"] == error


def test_half_an_emoji_does_not_spoil_a_reply(read):
    body = r'{"a": "cut \ud83d", "b": "\ud83d\ude00", "c": "\\ud83d"}'
    result = read(Answer(body=body, headers=JSON))["result"]
    assert result == {"a": "cut \ufffd", "b": "😀", "c": "\\ud83d"}


def _drip(clock, stopped):
    for _ in range(12):
        clock.advance(1)
        yield b" "
        stopped.wait(0.02)
    stopped.wait()


@pytest.mark.parametrize("drips", [False, True])
def test_a_silent_or_dripping_endpoint_times_out(api, agent, endpoint, clock, drips):
    api.add_tool(endpoint.url, agent, method="GET", timeoutMs=10_000)
    if drips:
        endpoint.reply(body=_drip(clock, endpoint.stopped))
    else:
        endpoint.reply(delay=60)
        clock.advance_on_request(endpoint, 10)
    result = api.invoke(agent)
    assert (result["outcome"], result["error"], len(endpoint.requests)) == ("failed", "timeout", 1)
    assert api.log(result)["tags"] == ["webhook_failure"]
    assert 10_000 <= result["durationMs"] < 20_000


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (Answer(drop=True), "connection_failed"),
        (Answer(body="{", headers=JSON), "invalid_json_response"),
        (Answer(status=302, headers={"Location": "/next"}), "http_status_error"),
    ],
)
def test_a_misbehaving_endpoint_ends_with_its_code(read, endpoint, api, answer, error):
    result = read(answer)
    assert (result["outcome"], result["error"], len(endpoint.requests)) == ("failed", error, 1)
    assert api.log(result)["tags"] == ["webhook_failure"]


@pytest.mark.parametrize(
    "answer",
    [
        Answer(body=repeat(b"x" * 65536, 200)),
        Answer(body=gzip.compress(bytes(20_000_000), 1), headers={"Content-Encoding": "gzip"}),
    ],
)
def test_a_reply_past_the_limit_is_not_read(read, answer):
    assert read(answer)["error"] == "response_too_large"


def test_a_write_that_never_left_has_failed(api, agent):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))  # Held, so that no other test's endpoint gets the port.
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        api.add_tool(url, agent, retryOnFailure=True, maxRetries=1)
        result = api.invoke(agent)
    assert (result["outcome"], result["error"], result["attempts"]) == (
        "failed",
        "connection_failed",
        2,
    )


def test_an_empty_reply_tells_where_the_new_thing_is(read):
    result = read(Answer(status=201, body="", headers={"location": "/visits/V-5093"}))
    assert result["result"]["location"] == "/visits/V-5093"


def test_a_write_that_is_answered_in_lines_of_json_succeeds(api, agent, endpoint):
    endpoint.reply(body='{"id": 1}\n{"id": 2}\n', headers={"Content-Type": "application/x-ndjson"})
    api.add_tool(endpoint.url, agent)
    assert api.invoke(agent)["result"] == [{"id": 1}, {"id": 2}]


@pytest.mark.parametrize(
    "response", [{"visit": {"id": "V-1", "notes": "Private"}}, "<visit><id>V-1</id></visit>"]
)
def test_a_mocks_result_has_the_live_tools_shape(read, response):
    result = read(Answer(), mock=True, mockResponse=response, responseFields={"id": "visit.id"})
    assert result["result"]["result"] == {"id": "V-1"}


@pytest.mark.parametrize(
    ("rules", "error"),
    [
        ({"failWhen": "full"}, "declared_failure"),
        ({"responseFields": {"id": "id"}, "requiredFields": ["id"]}, "response_field_missing"),
    ],
)
def test_a_mock_fails_where_the_live_tool_would(read, rules, error):
    assert read(Answer(), mock=True, mockResponse={"full": True}, **rules)["error"] == error


@pytest.mark.parametrize("headers", [{}, JSON])
def test_an_empty_reply_keeps_its_location_when_fields_are_picked(api, agent, endpoint, headers):
    endpoint.reply(status=201, body="", headers={"Location": "/visits/V-7", **headers})
    api.add_tool(endpoint.url, agent, responseFields={"id": "id"})
    assert api.invoke(agent)["result"] == {"location": "/visits/V-7", "id": None}
