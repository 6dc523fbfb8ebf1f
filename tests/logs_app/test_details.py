"""A call's detail is stored small, reads back whole, and is searched in either stored form."""

import json

import pytest

from logs_app.details import pack_detail, read_detail_text, unpack_detail
from logs_app.entries import amend_log
from logs_app.filters import LogFilter
from logs_app.models import CallLog
from logs_app.search import search_logs
from tests.support.log_rows import add_logs
from tests.support.tenants import data

BODY = {"b": ["É", "\0", 10**30, None], "a": 1}
EMPTY = {"arguments": None, "request": None, "reason": "", "attempts": [], "notes": []}
STORED = "28b52ffd208bed000038416461227d7d7d08400010e523acecf49e4c829bc397211aa97b3868"


def find(api, **asked):
    return [log["logId"] for log in data(api.get("/dynamic-tool-logs", params=asked))]


@pytest.mark.parametrize(
    "parts",
    [
        {"response": {"status": 200, "body": BODY}, "result": BODY},
        {"response": {"status": 200, "body": BODY}, "result": None},
        {"response": {"status": 200, "body": 1}, "result": True},
        {"response": {"status": 204, "body": None}, "result": None},
        {"response": None, "result": BODY, "repeatOf": "log_1"},
    ],
)
def test_a_detail_reads_back_as_it_was(parts):
    read = unpack_detail(*pack_detail(EMPTY | parts).values())
    assert {key: repr(read[key]) for key in read} == {
        key: repr(value) for key, value in (EMPTY | parts).items()
    }


def test_a_row_that_was_stored_earlier_still_opens():
    """It fails if the compressor's common text is changed."""
    packed = bytes.fromhex(STORED)
    response = {"status": 200, "body": {"success": True, "first_name": "Ada"}}
    assert unpack_detail({}, packed) == EMPTY | {"response": response, "result": response["body"]}


def test_a_reply_is_stored_once_and_compressed(api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    reply = {"doctor": "Noether", "slots": [{"id": n * 7919, "minutes": 30} for n in range(70)]}
    endpoint.reply(reply)
    result = api.invoke(agent)
    log, row = api.log(result), CallLog.unscoped.get(id=result["logId"])
    assert log["result"] == log["response"]["body"] == reply
    assert row.plain_detail == {}
    assert read_detail_text("", row.packed_detail).count(b"Noether") == 1
    assert len(row.packed_detail) < len(json.dumps(reply)) / 3


@pytest.mark.parametrize("depth", [195, 200])
def test_the_deepest_reply_is_logged_saved_and_repeated_whole(depth, api, agent, endpoint):
    api.add_tool(endpoint.url, agent, saveFields={"all": "@"})
    reply = json.loads('{"a":' * depth + "1" + "}" * depth)
    endpoint.reply(reply)
    first, repeat = (api.invoke(agent, conversationId="one") for _ in range(2))
    assert first["result"] == api.log(first)["response"]["body"] == reply
    assert repeat["result"]["a"] == api.log(repeat)["result"]["a"] == reply["a"]


def test_rows_of_both_forms_are_searched_filtered_and_amended(api, tenant, agent):
    request = {"method": "PUT", "url": "https://api.example.com", "headers": {}, "body": None}
    detail = EMPTY | {"request": request, "response": None, "result": 'Say "Hopper"'}
    old, new = (add_logs(tenant, agent, detail=detail)[0] for _ in range(2))
    add_logs(tenant, agent)
    CallLog.unscoped.filter(id=old).update(plain_detail=detail, packed_detail=None)
    assert find(api, q='"hopper') == find(api, method="PUT") == [new, old]
    assert find(api, q="book", method="PUT") == [new, old]
    assert find(api, q="hopper", method="GET") == []
    amend_log(old, note="Settled")
    assert CallLog.unscoped.get(id=old).detail == detail | {"notes": ["Settled"]}


def test_a_search_reads_on_through_details_a_batch_at_a_time(tenant, agent, monkeypatch):
    monkeypatch.setattr("logs_app.search.ROWS_PER_STEP", 5)
    monkeypatch.setattr("logs_app.search._DETAILS_PER_STEP", 2)
    monkeypatch.setattr("logs_app.search._SECONDS_FOR_TEXT", -1)
    results = [("needle", "hay", "needle")[n % 3] for n in range(12)]
    ids = [add_logs(tenant, agent, detail={"result": result})[0] for result in results]
    for limit in (1, 2, 20):
        seen, after = [], ""
        while after is not None:
            found = search_logs(tenant.actor, LogFilter(q="Needle"), limit=limit, after=after)
            seen, after = seen + [log.id for log in found.logs], found.next
        assert seen[::-1] == [i for i, text in zip(ids, results, strict=True) if text == "needle"]


def test_a_text_search_whose_time_is_up_has_looked_at_a_whole_step(tenant, agent, monkeypatch):
    monkeypatch.setattr("logs_app.search.ROWS_PER_STEP", 6)
    monkeypatch.setattr("logs_app.search._DETAILS_PER_STEP", 2)
    monkeypatch.setattr("logs_app.search._SECONDS_FOR_TEXT", -1)
    ids = [add_logs(tenant, agent, detail={"result": "needle"})[0] for _ in range(9)]
    found = search_logs(tenant.actor, LogFilter(q="needle"), limit=20)
    assert ([log.id for log in found.logs], found.next) == (ids[:2:-1], ids[3])
