"""What an imported tool would put on the wire, built the way a call builds it."""

import re
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from oktivo.core.arguments import ArgumentChecker
from oktivo.core.auth import NO_AUTH, authorize
from oktivo.core.checks import parse_tool
from oktivo.core.request import CONNECTION_HEADERS, RequestTemplate
from tests.support.no_skips import NO_CORPUS

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=NO_CORPUS)


def build(tool, arguments=None):
    auth = NO_AUTH.updated(tool.get("auth", {}))
    spec = parse_tool({name: value for name, value in tool.items() if name != "auth"})
    values = {"argument": ArgumentChecker(spec).check(arguments), "secrets": auth.secrets}
    return authorize(RequestTemplate(spec).build(values), auth)


def pairs(text):
    return parse_qsl(text, keep_blank_values=True)


def comparable(method, url, headers, body):
    """A request without what two clients may spell differently."""
    unset = CONNECTION_HEADERS | {"accept-encoding"}
    headers = sorted((name.lower(), value) for name, value in headers if name.lower() not in unset)
    media = dict(headers).get("content-type", "")
    if boundary := re.search(r"boundary=(.+)", media):
        body = body.replace(boundary[1], "BOUNDARY")
        headers = [(name, value.replace(boundary[1], "BOUNDARY")) for name, value in headers]
    url = urlsplit(url)
    body = pairs(body) if "urlencoded" in media else body
    return method, url[:3], pairs(url.query), headers, body


def sent_by(tool, arguments=None):
    request = build(tool, arguments)
    return comparable(request.method, request.url, request.headers, (request.body or b"").decode())
