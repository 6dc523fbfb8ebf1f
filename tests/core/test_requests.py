import pytest

from oktivo.core.origins import origin_of
from oktivo.core.placeholders import rename_placeholders
from oktivo.core.request import RequestTemplate
from oktivo.core.results import CallFailure
from tests.core.specs import tool
from tests.support.tenants import schema


def build(value, **fields):
    spec = tool(parameterSchema=schema(a="string", b="string"), **fields)
    return RequestTemplate(spec).build({"argument": {"a": value}})


@pytest.mark.parametrize(
    ("body_type", "template", "body"),
    [
        ("json", '{"a": {{a}}, "b": {{b}}}', rb'{"a":"<\"&"}'),
        ("json", '["{{b}}", "x{{a}}"]', rb'["x<\"&"]'),
        ("form", "a={{a}}&b={{b}}&c=1", b"a=%3C%22%26&c=1"),
        ("form", "a={{a}}\r\nc=1", b"a=%3C%22%26&c=1"),
        ("raw", "<a>{{a}}{{b}}</a>", b"<a>&lt;&quot;&amp;</a>"),
        ("raw", "Say {{a}}", b'Say <"&'),
    ],
)
def test_a_value_is_escaped_for_its_body_and_an_absent_one_is_left_out(body_type, template, body):
    assert build('<"&', bodyType=body_type, bodyTemplate=template).body == body


@pytest.mark.parametrize("value", ["", ".", "..", "a/../b", "..\\b"])
def test_no_argument_can_change_the_route(value):
    with pytest.raises(CallFailure, match="part of the URL's path"):
        build(value, path="/orders/{{a}}")


@pytest.mark.parametrize(
    ("url", "origin"),
    [
        (" HTTPS://Example.COM:443/a?b ", "https://example.com"),
        ("http://example.com:443", "http://example.com:443"),
        ("https://bücher.example#a", "https://xn--bcher-kva.example"),
        ("https://[2001:DB8:0::1]:8443/", "https://[2001:db8::1]:8443"),
    ],
)
def test_an_origin_has_one_spelling(url, origin):
    assert origin_of(url) == origin


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("example.com", "full URL"),
        ("https://{{site}}.example.com", "Placeholders"),
        ("https://ada:secret@example.com", "user name or password"),
        ("https://example.com:0", "host or port"),
        ("https://example.com:70000", "host or port"),
        ("https://exa mple.com", "host or port"),
    ],
)
def test_a_doubtful_origin_is_refused_with_its_cause(url, cause):
    with pytest.raises(ValueError, match=cause):
        origin_of(url)


@pytest.mark.parametrize(
    ("text", "renamed"),
    [
        ("{{a}} {{ b }}", "{{b}} {{a}}"),
        ("{{a.id}} {{ab}}", "{{b.id}} {{ab}}"),
        ("{{user}} {{user.id}}", "{{guest}} {{user.id}}"),
    ],
)
def test_a_rename_changes_only_that_parameters_placeholders(text, renamed):
    assert rename_placeholders(text, {"a": "b", "b": "a", "user": "guest"}) == renamed
