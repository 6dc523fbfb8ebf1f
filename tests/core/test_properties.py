import base64
import json
from urllib.parse import parse_qs, quote, quote_plus, unquote, urlsplit

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from oktivo.core.checks import parse_tool
from oktivo.core.jsonvalue import dump_json
from oktivo.core.redaction import MASK, Redactor
from oktivo.core.request import RequestTemplate
from oktivo.core.truncation import cut_result
from tests.support.tenants import schema

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

awkward = st.sampled_from(
    ['"', "\\", "{{", "}}", "{{secrets.key}}", "&", "=", "%2F", "#", "?", "/"]
)
texts = st.lists(awkward | st.text(max_size=5), max_size=6).map("".join)
values = st.recursive(
    st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=10,
)

TEMPLATE = RequestTemplate(
    parse_tool(
        {
            "toolName": "t",
            "toolDescription": "t",
            "baseUrl": "https://api.example.com/v1",
            "path": "/a/{{text}}/b?x={{text}}",
            "query": [{"key": "y", "value": "<{{text}}>"}],
            "bodyTemplate": '{"whole": {{any}}, "quoted": "{{any}}", "inner": {"in":"<{{text}}>"}}',
            "parameterSchema": schema(text="string", any="object"),
        }
    )
)


@seeded
@given(texts, values)
def test_any_value_arrives_as_itself_and_changes_nothing_around_it(text, value):
    assume(text not in ("", ".") and ".." not in text)
    request = TEMPLATE.build({"argument": {"text": text, "any": value}, "secrets": {"key": "no"}})
    url = urlsplit(request.url)
    assert url.netloc == "api.example.com"
    assert [unquote(part) for part in url.path.split("/")] == ["", "v1", "a", text, "b"]
    assert parse_qs(url.query) == {"x": [text], "y": [f"<{text}>"]}
    assert json.loads(request.body) == {
        "whole": value,
        "quoted": value,
        "inner": {"in": f"<{text}>"},
    }


ENCODINGS = [
    str,
    quote,
    quote_plus,
    lambda secret: json.dumps(secret)[1:-1],
    lambda secret: base64.b64encode(secret.encode()).decode().rstrip("="),
]


@seeded
@given(texts, st.sampled_from(ENCODINGS), values)
def test_a_secret_is_masked_in_any_encoding_and_nothing_else_is(start, encode, rest):
    secret = f"k3y{start}9f8e7d"
    echo = f"~{encode(secret)}~"
    redactor = Redactor([secret])
    assert redactor.text(echo) == f"~{MASK}~"
    assert redactor.json({echo: [echo], "rest": rest}) == {f"~{MASK}~": [f"~{MASK}~"], "rest": rest}


@seeded
@given(values, st.integers(1, 400), st.sampled_from(["list", "object", "text"]))
def test_a_cut_result_always_fits(value, count, container):
    large = {
        "list": [value] * count,
        "object": {f"key{number}": [value] * 9 for number in range(count)},
        "text": {"a": [json.dumps(value, ensure_ascii=False) * count]},
    }[container]
    cut = cut_result(large, 3000)
    assert len(dump_json(cut)) <= 3000
    assert cut == large or (cut["truncated"] and cut["leftOut"])
