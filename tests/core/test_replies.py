import json

import pytest

from oktivo.core.content import Content, read_content
from oktivo.core.expressions import Picker
from oktivo.core.http import Reply
from oktivo.core.mcp.results import read_result
from oktivo.core.redaction import Redactor
from oktivo.core.replies import ReplyShaper, explain
from oktivo.core.results import CallFailure
from tests.core.specs import tool


@pytest.mark.parametrize(
    ("body", "content_type", "value"),
    [
        (b'{"a": 1}', "text/plain", {"a": 1}),
        (b"\xef\xbb\xbf[1]", "application/json", [1]),
        (b"42", "application/json", 42),
        (b"42", "text/plain", "42"),
        (b"{broken", "application/json", "{broken"),
        (b"caf\xe9", "text/plain; charset=latin-1", "café"),
        ("café".encode(), "text/plain; charset=unheard-of", "café"),
        (rb'["\ud83d", "\ud83d\ude00"]', "application/json", ["\ufffd", "😀"]),
        (b'{"a": 1}\r\n{"a": 2}\n', "application/x-ndjson", [{"a": 1}, {"a": 2}]),
        (b'{"a": 1}', "application/jsonl", [{"a": 1}]),
        (b'{"a": 1}\n{"a": 2}', "application/json", [{"a": 1}, {"a": 2}]),
        (b'{"a": 1}\n{"a"', "application/x-ndjson", '{"a": 1}\n{"a"'),
        ('{"a": "é"}'.encode("utf-16"), "application/json", {"a": "é"}),
        (bytes(range(256)), "application/octet-stream", "(256 bytes of application/octet-stream)"),
        (bytes(range(256)), "", "(256 bytes of binary data)"),
        (b'{"a": 1}', "application/octet-stream", {"a": 1}),
        (b"Booked", "application/octet-stream", "Booked"),
        ('<?xml version="1.0" encoding="Shift_JIS"?><a>予約</a>'.encode("sjis"), "", {"a": "予約"}),
        ('<?xml version="1.0" encoding="utf-16"?><a>é</a>'.encode(), "text/xml", {"a": "é"}),
        ('<?xml version="1.0"?><a>é</a>'.encode("utf-16-be"), "text/html", {"a": "é"}),
        (b"<p>Hello</p>", "text/html", "<p>Hello</p>"),
        (b"%PDF", "application/pdf", "(4 bytes of application/pdf)"),
    ],
)
def test_a_body_is_read_as_its_sender_meant_it(body, content_type, value):
    assert read_content(Reply(200, body, content_type)).value == value


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (" Slot taken\n", "Slot taken"),
        ("<!DOCTYPE html><title>Down &amp; out</title><p>Sorry", "Down & out"),
        ("<html><body>No title", ""),
    ],
)
def test_an_error_page_is_told_by_its_title(text, told):
    assert explain(Content(text, False)) == told


def shape(value, **fields):
    content = read_content(Reply(200, json.dumps(value).encode(), "application/json"))
    return ReplyShaper(tool(**fields)).shape(200, content, Redactor([]), "call")


def test_the_model_gets_only_the_picked_fields_and_others_can_be_saved():
    fields = {"responseFields": {"time": "slot.at", "room": "room"}, "saveFields": {"id": "id"}}
    shaped = shape({"id": 7, "slot": {"at": "9:00"}}, **fields)
    assert shaped == ({"time": "9:00", "room": None}, {"id": 7})


def test_a_refusal_tells_its_reason_and_nothing_that_was_not_picked():
    reply = {"ok": False, "errors": [{"message": "Taken"}], "notes": "private"}
    with pytest.raises(CallFailure) as refused:
        shape(reply, failWhen="ok == `false`", responseFields={"id": "id"})
    assert refused.value.code == "declared_failure"
    assert refused.value.explanation == {"id": None, "error": "Taken"}


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("first-name", "double quotes"),
        ("ok == false", "reads as a field"),
        ("size(items)", "has no function size"),
        (" | ".join(["[@, @]"] * 9), "too complex"),
    ],
)
def test_an_expression_that_would_mislead_or_run_long_is_refused(expression, cause):
    with pytest.raises(ValueError, match=cause):
        Picker(expression)


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("result", "value"),
    [
        ({"content": [text("a"), text("b")]}, "a\nb"),
        ({"content": [text('{"a": 1}'), text("[2]")]}, [{"a": 1}, [2]]),
        ({"content": [text("a")], "structuredContent": {"b": 1}}, {"b": 1}),
        ({"content": [{"data": "AAA=", "mimeType": "image/png"}]}, "(2 bytes of image/png)"),
    ],
)
def test_an_mcp_result_becomes_one_value(result, value):
    assert read_result(200, Content({"result": result}, True), Redactor([])).value == value


@pytest.mark.parametrize(
    ("error", "is_write", "code"),
    [
        (-32602, True, "declared_failure"),
        (-32000, False, "declared_failure"),
        (-32000, True, "invalid_function_response"),
        (-32603, False, "invalid_function_response"),
    ],
)
def test_an_mcp_error_is_a_refusal_only_if_no_write_can_have_run(error, is_write, code):
    answer = Content({"error": {"code": error, "message": "No"}}, True)
    with pytest.raises(CallFailure) as failed:
        read_result(200, answer, Redactor([]), is_write=is_write)
    assert failed.value.code == code


@pytest.mark.parametrize(
    "document",
    ['<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "<a>" * 65 + "</a>" * 65, "<a><b></a>"],
    ids=["entity", "deep", "malformed"],
)
def test_xml_that_is_unsafe_or_broken_stays_text(document):
    assert read_content(Reply(200, document.encode(), "text/xml")).value == document
