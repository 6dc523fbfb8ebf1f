import json
import re
import shutil
import subprocess

import pytest

from oktivo.core.errors import Invalid
from oktivo.core.importers import import_curl
from tests.support.endpoint import Endpoint
from tests.support.importers import DATA, build, comparable, needs_data, sent_by

URL = "https://api.example.com/v1/notes"
JSON = "-H 'Content-Type: application/json'"
CAUSES = {
    "file_upload": "local file",
    "upload_file_flag": "--upload-file",
    "multiple_urls": "multiple URLs",
    "unbalanced_quote": "Unbalanced quote",
    "command_substitution": "Command substitution",
}
needs_curl = pytest.mark.skipif(
    not (shutil.which("curl") and shutil.which("bash")), reason="needs curl and bash"
)


def recorded(name):
    lines = (DATA / name).read_text().splitlines() if DATA.is_dir() else []
    return [pytest.param(case, id=case["id"]) for case in map(json.loads, lines)]


@needs_data
@pytest.mark.parametrize("case", recorded("curl.jsonl"))
def test_a_recorded_command_sends_what_curl_sent_however_it_was_saved(case):
    imported = import_curl(case["command"])
    expected = (case["expect"][part] for part in ("method", "url", "headers", "body"))
    assert sent_by(imported.tool) == comparable(*expected)
    for line_end in ("\r\n", "\r"):
        saved = "\ufeff" + case["command"].replace("\r\n", "\n").replace("\n", line_end)
        assert import_curl(saved) == imported


@needs_data
@pytest.mark.parametrize("case", recorded("curl-refused.jsonl"))
def test_a_recorded_refusal_names_its_cause(case):
    with pytest.raises(Invalid, match=CAUSES[case["cause"]]):
        import_curl(case["command"])


@pytest.fixture(scope="module")
def server():
    with Endpoint() as endpoint:
        yield endpoint


@needs_curl
@pytest.mark.parametrize(
    "arguments",
    [
        "URL/a -XPOST -HAccept:text/csv -dx=1 -sSd y=2",
        "URL/a/./b/../c?x=../y#part",
        "--path-as-is URL/a/../b",
        "URL/orders/{id}/lines",
        "-g 'URL/a?filter[x]={1,2}'",
        r"'URL/a?q=\{%22a%22:\[1\]\}'",
        "'URL/a?x=1' -G -d y=2 --data-urlencode 'q=a b&c' -X DELETE",
        "URL/a --url-query 'a=b c' --url-query +d=%20 -d x=1",
        "URL/a --data-urlencode '=a=b' --data-urlencode 'c d' --data-urlencode 'e=f@g.h'",
        "URL/a --data-raw @handle=1",
        "URL/a -d 'a=1\nb=2' -H 'Content-Type: text/plain'",
        "URL/a -d 'text=one\ntwo'",
        "URL/a -d 'price=$5 #1' -d \"cost=\\$6\"",
        'URL/a -X PUT -d \'{"title":"No content type","labels":["bug"]}\'',
        "URL/a -d '<a>1 &amp; 2</a>' -H 'content-type: text/xml'",
        "URL/a --json '{\"id\":12345678901234567890123,\"n\":1.50}' -H 'Accept: text/x'",
        "URL/a --json '{not json}'",
        'URL/a -X GET --json \'{"query":{"match":{"a":1}}}\'',
        "URL/a -X DELETE -d id=1",
        r"""URL/a --json $'{"a":"it\'s\u0021 \xc3\xa9 \303\251 \\n"}'""",
        """URL/a --form 'a="x;y"' --form 'b="say \\"hi\\""' -F 'c= d ' -F 'e=f;g' -F h=""",
        "URL/a --form-string 'a=@b;c' -F 'n=1+1 & 100%' -H 'Content-Type: multipart/form-data'",
        'URL/a --data-binary $\'--b\\r\\nContent-Disposition: form-data; name="a"\\r\\n\\r\\n1'
        "\\r\\n--b--\\r\\n' -H 'Content-Type: multipart/form-data; boundary=b'",
        "URL/a -u 'ann:p:w d' -A agent/1 -e https://example.com/ -r 0-9",
        "URL/a -u a:b -H 'Authorization: Token abc'",
        "URL/a -b a=1 -H 'X-Api-Key: k' -H 'Authorization: Bearer t'",
        "URL/a -b a=1 -H 'Cookie: b=2'",
        "'URL/a?x=1&api_key=k%2B1' -H 'X-A: 1' -H 'X-A: 2' -H 'X-None:'",
        "URL/a -d client_id=c -d 'client_secret=s%2F1' -d grant_type=client_credentials",
        'URL/a --json \'{"auth":{"api_key":"k1"},"n":2}\'',
        "URL/a -d 'items[0][price]'=p_1 -d \"expand[]\"=customer  # a comment's end",
        'URL/a --json @- <<\'EOF\'\n{"a": "$b"}\nEOF',
        "URL/a -d @- <<EOF\na=1\n&b=2\nEOF",
        'URL/a --json @- <<EOF\n{"a": "\\$5 \\\\n",\n"EOF": 1}\nEOF',
        "URL/a -d @- << EOF \\\n -H 'X-A: 1'\na=1\nEOF",
        "URL/a --data-binary @- -H 'Content-Type: text/plain' <<-EOF\n\ta\n\tEOF2\n\tEOF",
        """URL/a --json @- <<< '{"a": 1}'""",
        "URL/a --service-name x --create-file-mode 0644",
        "URL/a -s 2>&1 > /dev/null -H 'X-After: 1'; echo done",
        'URL/a\\\n/b -H "X-Long: a\\\nb" -H X-Space:\\ a\\ b',
        "URL/a -d a=1\\\n  -d b=2",
    ],
)
def test_a_tool_sends_what_the_real_curl_sends(server, arguments):
    assert_sends_what_curl_sends(server, f"curl {arguments}")


@needs_curl
@pytest.mark.parametrize(
    "script",
    [
        """echo '{"a": 1}' | curl URL/a --json @-""",
        "echo -n 'a b' \\\n | curl URL/a --data-binary @- -H 'Content-Type: text/plain'",
        'cat <<EOF | curl URL/a --json @-\n{"a": 1}\nEOF',
        'A=1;B=2 && curl "URL/$A/$B"',
        'export BASE=URL  # ours\nAPI="$BASE/v1"\ncurl "$API/a"',
        """DATA='{\n "a": 1\n}'\ncurl URL/a --json "$DATA" """,
    ],
)
def test_the_lines_around_a_command_give_it_what_a_shell_would(server, script):
    assert_sends_what_curl_sends(server, script)


def assert_sends_what_curl_sends(server, script):
    command = script.replace("curl ", "curl -q --noproxy '*' ", 1).replace("URL", server.url)
    subprocess.run(["bash", "-c", command], check=True, capture_output=True, timeout=20)
    got = server.requests.pop()
    headers = [h for h in got.headers.items() if h[1] != "*/*" and not h[1].startswith("curl/")]
    expected = comparable(got.method, server.url + got.target, headers, got.body.decode())
    assert sent_by(import_curl(command).tool) == expected


@pytest.mark.parametrize(
    "pasted",
    [
        """ann@box:~/app$ curl URL -H 'X-A: b c' --json '{"a": "b&c"}' | jq .""",
        """Here's the curl command:\n```bash\ncurl URL -H 'X-A: b c' --json '{"a": "b&c"}'\n```""",
        """# Don't use curl -k\nout=$(curl URL -H 'X-A: b c' --json '{"a": "b&c"}')""",
        """`curl URL -H 'X-A: b c' --json '{"a": "b&c"}'`""",
        """export V="b c"\ncurl URL -H "X-A: ${V}" --json '{"a": "b&c"}'""",
        """curl URL \\  \n\n  -H 'X-A: b c' \\\n  # the body\n  --json '{"a": "b&c"}' \\""",
        """curl URL\n  -H 'X-A: b c'\n  --json '{"a": "b&c"}'\n\n{"id": "it's the reply"}""",
        """curl URL \\ -H 'X-A: b c' \\--json '{"a": "b&c"}'""",
        """curl URL\\\n-H 'X-A: b c'\\\n--json '{"a": "b&c"}'""",
        """$ curl URL \\\n> -H 'X-A: b c' \\\n> --json '{"a": "b&c"}'""",
        """curl\xa0“URL” –H “X-A: b c” —json ‘{“a”: “b&c”}’""",
        """Curl <URL> --header='X-A: b c' --json='{"a": "b&c"}'""",
        """C:\\Users\\ann>curl URL -H "X-A: b c" --json "{\\"a\\": \\"b&c\\"}" """,
        """curl "URL" -H "X-A: b c" --json "{""a"": ""b&c""}" """,
        """curl.exe ^"URL^" -H ^"X-A: b c^" --json ^"^{^\\^"a^\\^": ^\\^"b^&c^\\^"^}^" """,
        """curl "URL" ^\n -H "X-A: b c" ^\n --json "^{^\\^"a^\\^": ^\\^"b&c^\\^"^}" """,
        """curl "URL" -H "X-A: b c" --json "^{^\\^"a^\\^": ^\\^"b&c^\\^"^}" """,
        """curl -H 'X-A: b c'\n  URL\n  --json\n  '{"a": "b&c"}'\nhttps://example.com/reply""",
        """curl URL ^\n -H 'X-A: b c' ^\n --json '{"a": "b&c"}'""",
        """curl.exe URL `\n  -H 'X-A: b c' `\n  --json "{`"a`": `"b&c`"}" """,
        """PS C:\\> curl.exe URL -H "X-A: b c" --json '{\\"a\\": \\"b&c\\"}'""",
        """curl.exe URL `\n -H "X-A: b c" `\n --json @'\n{"a": "b&c"}\n'@""",
    ],
)
def test_a_command_reads_the_same_however_it_is_dressed(pasted):
    plain = f"""curl {URL} -H 'X-A: b c' --json '{{"a": "b&c"}}'"""
    assert import_curl(pasted.replace("URL", URL)).tool == import_curl(plain).tool


def test_a_json_body_keeps_its_text_and_types():
    header = "content-type: application/json; charset=UTF-8"
    tool = import_curl(f"""curl {URL} -H '{header}' -d '{{"q":"a=b","vip":false}}'""").tool
    request = build(tool)
    assert (tool["bodyType"], request.method) == ("json", "POST")
    assert request.body == b'{"q":"a=b","vip":false}'


def test_an_unquoted_url_keeps_its_whole_query():
    assert build(import_curl(f"curl {URL}?a=1&b=2 -v").tool).url == f"{URL}?a=1&b=2"


@pytest.mark.parametrize("line_end", ["\n", " \\\n"])
def test_a_url_laid_out_over_several_lines_is_one_url(line_end):
    command = f'curl "{URL}{line_end}   ?a=1{line_end}   &b=2"'
    assert build(import_curl(command).tool).url == f"{URL}?a=1&b=2"


@pytest.mark.parametrize("quote", ['^"', '"'])
def test_a_browsers_command_for_cmd_sends_what_the_page_sent(quote):
    sent = json.dumps({"query": 'a {\n b(c: "C:\\d\\") 50%25 é', "path": "e\\"})
    escaped = sent.replace("\\", "\\\\").replace('"', '\\"')
    escaped = re.sub(r'[\\"{}%]', r"^\g<0>", escaped).replace("%", "%^")
    tool = import_curl(f"curl {quote}{URL}{quote} ^\n  --json {quote}{escaped}{quote}").tool
    assert build(tool).body.decode() == sent


def test_a_variable_made_of_an_unknown_one_is_a_warning():
    script = f'T=$(login)\nA="Bearer $T"\nUNUSED=$X\ncurl {URL} -H "X-A: $A"'
    [warning] = import_curl(script).warnings
    assert warning.startswith("$T is a shell variable")


def test_an_emoji_that_a_browser_escaped_in_halves_is_whole_again():
    tool = import_curl(rf"""curl {URL} --json $'"\ud83d\ude00 \xe9"'""").tool
    assert json.loads(build(tool).body) == "😀 é"


def test_every_credential_ends_up_in_auth_alone():
    imported = import_curl(
        "curl 'https://ann:SECRET1@api.example.com/a?api_key=SECRET2' -b s=SECRET3 "
        """-H 'X-Auth-Token: SECRET4' --json '{"client_secret": "SECRET5"}'"""
    )
    auth = imported.tool.pop("auth")
    assert json.dumps(auth).count("SECRET") == 5
    assert "SECRET" not in repr(imported)


def test_postman_variables_become_parameters():
    body = '{"note": "For {{first name}}", "qty": {{qty}}, "id": "{{order-id}}", "t": "{{1}}"}'
    command = f"curl '{URL}/{{{{order-id}}}}?u={{{{$guid}}}}' {JSON} -d '{body}'"
    arguments = {"order_id": "A/7", "guid": "g", "first_name": '"Jo"', "qty": 2}
    request = build(import_curl(command).tool, arguments)
    assert request.url == f"{URL}/A%2F7?u=g"
    assert json.loads(request.body) == {"note": 'For "Jo"', "qty": 2, "id": "A/7", "t": "{{1}}"}


@pytest.mark.parametrize("option", ["--data-urlencode", "--form", "--data"])
def test_a_postman_variable_in_a_form_is_a_parameter(option):
    tool = import_curl(f"curl {URL} {option} 'to={{{{phone}}}}'").tool
    assert b"5550123" in build(tool, {"phone": "5550123"}).body


@pytest.mark.parametrize(
    "option",
    [
        "-H 'Authorization: Bearer {{x}}'",
        "-H 'Authorization: Basic {{x}}'",
        "-H 'X-Api-Key: {{x}}'",
        "-H 'X-Vendor: {{accessToken}}'",
        "-u '{{name}}:{{x}}'",
        "-G -d 'api_key={{x}}'",
        "-G -d 'key={{key}}'",
        """--json '{"client_secret": "{{x}}"}'""",
    ],
)
def test_a_variable_that_stands_for_a_credential_is_never_the_models_to_fill(option):
    imported = import_curl(f"curl {URL} {option}")
    assert imported.tool["parameterSchema"]["properties"] == {}
    assert any("stands for a credential" in warning for warning in imported.warnings)
    build(imported.tool)


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ('-H "Authorization: Bearer $TOKEN"', "$TOKEN is a shell variable"),
        ('^\n -H "X-Key: %API_KEY%"', "%API_KEY% is a shell variable"),
        ("-H 'Authorization: ••••••'", "copied masked"),
        ("-L", "redirects are never followed"),
        ("-sv -o out.json", "Ignored -s, -v, -o"),
        ("-H 'Content-Length: 5'", "Content-Length"),
        ("-b jar.txt", "cookie file"),
        ("-d '{}'", "labels it as a form"),
        ("\ncurl https://example.com", "only the first"),
    ],
)
def test_what_is_left_out_or_doubtful_is_a_warning(options, warning):
    assert import_curl(f"curl {URL}").warnings == []
    assert warning in " ".join(import_curl(f"curl {URL} {options}").warnings)


@pytest.mark.parametrize("segment", ["<note_id>", ":note_id", "{note_id}"])
def test_a_stand_in_in_the_url_is_a_warning(segment):
    assert "stand-ins (note_id)" in import_curl(f"curl {URL}/{segment}").warnings[0]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "starts with curl"),
        ("Invoke-WebRequest -Uri https://example.com", "PowerShell"),
        ("curl -v", "no URL"),
        ("curl '{{baseUrl}}/orders'", "{{baseUrl}}"),
        ("curl $API_URL/orders", "API_URL"),
        ("curl https://{shop}.example.com", "{shop}"),
        ("curl ftp://example.com/a", "ftp://"),
        ("curl 'https://example.com/[1-9]'", "multiple URLs"),
        (f"curl {URL} -H", "-H needs a value"),
        (f"curl {URL} --request-target /b", "--request-target"),
        (f"curl -I {URL}", "HEAD"),
        (f"curl -X OPTIONS {URL}", "OPTIONS"),
        (f"curl --digest -u a:b {URL}", "--digest"),
        (f"curl {URL} -H @headers.txt", "local file"),
        (f"curl {URL} -F 'a=<note.txt'", "local file"),
        (f"curl {URL} -d a=1 -F b=2", "both --data and --form"),
        (f"curl {URL} -H $'A: b\\r\\nC: d'", "line break"),
        pytest.param(f"curl {URL} -d {'a' * 2**20}", "over 1 MB", id="oversized"),
    ],
)
def test_a_command_that_no_tool_can_send_is_refused_with_its_cause(command, cause):
    with pytest.raises(Invalid) as refusal:
        import_curl(command)
    assert cause in refusal.value.errors["curl"][0]
