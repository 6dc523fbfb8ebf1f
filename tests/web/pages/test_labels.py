"""Pages speak in labels, and take an address as people type it."""

import ast
import html
import re
from pathlib import Path

import pytest

from oktivo.core.agent import AgentSpec
from oktivo.core.auth import Auth
from oktivo.core.spec import ToolSpec
from oktivo.web.pages.forms import with_https
from oktivo.web.pages.labels import reword
from tests.support.browser import Site

ROOT = Path(__file__).parents[3]
PATHS = [
    f"{within}{field.alias}"
    for within, model in (("", ToolSpec), ("", AgentSpec), ("auth.", Auth))
    for field in model.model_fields.values()
] + ["model.connectionId", "model.baseUrl", "customerUID", "conversationId", "connectionId"]
NAMES = "|".join(name for path in PATHS if not (name := path.rpartition(".")[2]).islower())
API_NAME = re.compile(rf"\b({NAMES})\b|\b(auth|model)\.[a-z]|\bin auth\b")
# Only programs read these, or people who have written the fields' names in a file.
FOR_PROGRAMS = re.compile(
    r"migrations|web/(api|gateway)|oktivo/(client|demo|ops)/|configuration|config_document"
    r"|core/formats/|core/mcp/offers|pages/labels"
)


def list_sentences(path):
    """Its strings, less docstrings and the descriptions in the API's reference."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    skipped = {
        part
        for node in nodes
        if (isinstance(node, ast.keyword) and node.arg == "description")
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        for part in ast.walk(node)
    }
    texts = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in skipped)
    return [text for text in texts if isinstance(text, str) and " " in text]


def test_no_message_in_the_source_reaches_a_page_with_a_fields_name():
    packages = ("oktivo", "tools_app", "agents_app", "logs_app")
    files = [path for package in packages for path in (ROOT / package).rglob("*.py")]
    naming = [
        text
        for path in files
        if not FOR_PROGRAMS.search(path.relative_to(ROOT).as_posix())
        for text in list_sentences(path)
        if API_NAME.search(text)
    ]
    assert naming
    assert [text for text in naming if API_NAME.search(reword(text))] == []


def test_a_refusal_of_any_field_names_it_in_words():
    refusals = [f"{path}{problem}" for path in PATHS for problem in (" is required", ": Too long")]
    assert [text for text in refusals if API_NAME.search(reword(text))] == []
    assert reword("auth.tokenUrl: Too long") == "Token URL: Too long"


def test_a_users_own_parameter_keeps_its_name():
    warning = "clientId has no description, so the model must guess what it is"
    assert reword(warning) == warning


def test_a_form_asks_for_what_is_missing_by_its_label(site):
    sent = {"name": "Diary", "origins": "api.example.com", "auth-type": "oauth2"}
    answer = site.post("/integrations/new", data={**sent, "auth-grant": "client_credentials"})
    errors = html.unescape(" ".join(re.findall(r'class="errorlist".*?</ul>', answer.text)))
    assert "Fill in “" in errors
    assert not API_NAME.search(errors)


@pytest.mark.parametrize(
    ("typed", "taken"),
    [
        ("api.example.com", "https://api.example.com"),
        ("example.com:8443/v1", "https://example.com:8443/v1"),
        ("example.com/go?to=https://a.example", "https://example.com/go?to=https://a.example"),
        *((same, same) for same in ("nope", "/v.1", "HTTP://example.com", "ftp://example.com")),
    ],
)
def test_a_bare_host_is_https(typed, taken):
    assert with_https(typed) == taken


def test_a_connection_takes_a_bare_host(site):
    sent = {"name": "Diary", "base_url": "api.example.com/v1", "auth-type": "bearer"}
    site.post("/integrations/new", data={**sent, "auth-token": "a-long-token"})
    assert "https://api.example.com" in site.get("/integrations").text


def test_a_removed_user_is_signed_out_and_nobody_removes_themselves(site, tenant):
    leaver = tenant.add_user("editor")
    with Site(tenant.server, leaver) as theirs:
        assert "Remove user" in site.get(f"/settings/users/{leaver.id}").text
        assert theirs.get("/tools").status_code == 200
        assert site.post(f"/settings/users/{leaver.id}/remove").status_code == 302
        assert theirs.get("/tools").headers["location"].startswith("/login")
    assert site.post(f"/settings/users/{tenant.admin.id}/remove").status_code == 409
