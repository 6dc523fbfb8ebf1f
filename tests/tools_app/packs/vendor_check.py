"""Holds every request that the packs send to its vendor's own API description.

The descriptions aren't ours to ship, so the suite doesn't collect this file. docs/packs.md says
where they are, and how to run it.
"""

import json
import os
import re
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from jsonschema import Draft4Validator, FormatChecker, ValidationError

from tests.support.packs import PackCall
from tools_app.packs.catalog import PACKS

FORMATS = FormatChecker(())
FORMATS.checks("date-time")(
    lambda text: re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(Z|[+-]\d\d:\d\d)", text)
)
FORMATS.checks("phone-number")(lambda text: re.fullmatch(r"\+[1-9]\d{6,14}", text))


def load(name):
    return json.loads((Path(os.environ["VENDOR_DESCRIPTIONS"]) / name).read_bytes())


def close(schema):
    """Refuses fields that the description doesn't name, which would hide a misspelling."""
    if isinstance(schema, list):
        return [close(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {key: close(value) for key, value in schema.items()}
    if schema.get("type") == "object" and "properties" in schema:
        closed.setdefault("additionalProperties", False)
    if isinstance(name := schema.get("$ref"), str) and not name.startswith("#"):
        closed["$ref"] = f"#/components/schemas/{name}"
    # A plain booking also fits Cal.com's recurring one, so no request could match just one.
    if "oneOf" in closed:
        closed["anyOf"] = closed.pop("oneOf")
    return closed


def read_slack():
    """From Swagger 2, as the parts of OpenAPI 3 that the check reads."""
    described = load("slack_web_openapi_v2.json")
    operation = described["paths"]["/chat.postMessage"]["post"]
    # Its `token` header stands for the OAuth token, which travels in Authorization.
    fields = [each for each in operation["parameters"] if each["in"] == "formData"]
    schema = {
        "type": "object",
        "properties": {each["name"]: {"type": each["type"]} for each in fields},
        "required": [each["name"] for each in fields if each.get("required")],
    }
    body = {"content": {media: {"schema": schema} for media in operation["consumes"]}}
    servers = [{"url": f"https://{described['host']}"}]
    path = described["basePath"] + "/chat.postMessage"
    return {"paths": {path: {"servers": servers, "post": {"requestBody": body}}}}


def read_google():
    """From a discovery document, likewise."""
    described, paths = load("calendar.v3.json"), {}
    granted = set(PACKS["google-calendar"].read().connections[0]["auth"]["scope"].split())
    for resource, name in (("freebusy", "query"), ("events", "insert")):
        method = described["resources"][resource]["methods"][name]
        assert granted & set(method["scopes"])
        parameters = [
            {"name": key, "in": each["location"], "required": each.get("required"), "schema": {}}
            for key, each in method.get("parameters", {}).items()
        ]
        body = {"content": {"application/json": {"schema": method["request"]}}}
        paths[f"/{described['servicePath']}{method['path']}"] = {
            "servers": [{"url": described["rootUrl"].rstrip("/")}],
            method["httpMethod"].lower(): {"parameters": parameters, "requestBody": body},
        }
    # An `id` would move the base of the references inside its schema.
    schemas = {name: {**each, "id": ""} for name, each in described["schemas"].items()}
    return {"paths": paths, "components": {"schemas": schemas}}


READERS = {
    "cal": lambda: load("openapi.json"),
    "google-calendar": read_google,
    "twilio": lambda: load("twilio_api_v2010.json"),
    "slack": read_slack,
}


def find_path(description, sent):
    for template, item in description["paths"].items():
        pattern = re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+)", re.escape(template))
        found = re.fullmatch(pattern, urlsplit(sent.target).path)
        if found and sent.method.lower() in item:
            return item, found.groupdict()
    raise AssertionError(f"{sent.method} {sent.target} isn't described")


def check(description, sent, base_url):
    components = close(description.get("components", {}))

    def validate(value, schema):
        whole = {**close(schema), "components": components}
        Draft4Validator(whole, format_checker=FORMATS).validate(value)

    item, in_path = find_path(description, sent)
    # Cal.com's description names no server.
    assert all(server["url"] == base_url for server in item.get("servers", []))
    operation, query = item[sent.method.lower()], dict(parse_qsl(urlsplit(sent.target).query))
    given = {"path": in_path, "query": query, "header": sent.headers}
    parameters = operation.get("parameters", [])
    assert query.keys() <= {each["name"] for each in parameters if each["in"] == "query"}
    for parameter in parameters:
        text, schema = given[parameter["in"]].get(parameter["name"]), parameter["schema"]
        if text is None:
            assert not parameter.get("required"), parameter["name"]
            continue
        read = {"number": float, "array": lambda text: text.split(",")}.get(schema.get("type"), str)
        validate(read(text), schema)
        if parameter["name"] == "cal-api-version":
            assert text == schema["default"]
    assert bool(sent.body) == ("requestBody" in operation)
    if sent.body:
        media = sent.headers.get_content_type()
        body = sent.json() if "json" in media else dict(parse_qsl(sent.body.decode()))
        validate(body, operation["requestBody"]["content"][media]["schema"])


@pytest.mark.parametrize("slug", PACKS)
def test_every_request_fits_its_vendors_description(site, api, endpoint, slug):
    PackCall(site, api, endpoint, slug).run_all()
    description = READERS[slug]()
    for tool, sent in zip(PACKS[slug].read().shared_tools, endpoint.requests, strict=True):
        check(description, sent, tool["baseUrl"])
        # The check must be able to fail.
        if sent.body.startswith(b"{"):
            sent.body = sent.body.replace(b'"', b'"x', 1)
        elif sent.body:
            sent.body += b"&x=1"
        else:
            sent.target += "&x=1"
        with pytest.raises((AssertionError, ValidationError)):
            check(description, sent, tool["baseUrl"])
