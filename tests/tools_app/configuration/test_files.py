import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oktivo.core.config_document import read_config, write_config
from oktivo.core.errors import Invalid
from tests.support.install import Install
from tests.support.servers import ROOT
from tests.tools_app.configuration.documents import SECRET, apply, clinic, export

TRICKY = [
    "1e3",
    "no",
    "007",
    "+1415",
    "null",
    "",
    "{{a}}",
    "a\n",
    "a\n\n",
    " a\r\nb",
    "2031-06-11",
    "\n",
]
TEXT = st.sampled_from(TRICKY) | st.text(max_size=12)
VALUES = st.recursive(
    TEXT
    | st.integers()
    | st.booleans()
    | st.none()
    | st.floats(-1e9, 1e9).map(lambda n: round(n, 9)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
FILE = """\
connections:
  - name: PMS
    baseUrl: https://example.com
    auth:
      type: bearer
      token: ${PMS_KEY}
agents:
  - name: Desk
    instructions: ${PMS_KEY}
    timeZone: Europe/London
"""


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(VALUES)
def test_a_written_file_reads_back_the_same(value):
    config = {"agents": [{"variables": value}, {"name": "b"}]}
    assert repr(read_config(write_config(config)).config) == repr(config)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("agents: []\nagents: []", "line 2: agents is already given on line 1"),
        ("agents:\n  - name: {{name}}", "line 2: put text that starts with { in quotes"),
        ("agents: []\n---\nagents: []", "line 3: a second document"),
        ("agents:\n  - name: !a b", "line 2: put text that starts with !"),
        ("agents:\n\t- name: a", "line 2: indent with spaces"),
        ("```yaml\nagents: []\n```", "line 1: remove the ```"),
        ("agents:\n  - name:\xa0A\n    language: fr", "no-break spaces"),
        ("", "isn't a configuration"),
    ],
)
def test_what_would_be_misread_is_refused(text, problem):
    with pytest.raises(Invalid, match=problem):
        read_config(text.encode())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(encoding):
    assert read_config(FILE.replace("\n", "\r\n").encode(encoding)) == read_config(FILE)


def test_the_commands_apply_and_export_a_file(server, api, tmp_path):
    install, file = Install(tmp_path), tmp_path / "oktivo.yaml"
    install.env |= {"OKTIVO_URL": server.url, "OKTIVO_API_KEY": api.token}
    file.write_text(FILE.replace("London", "Londres"))
    assert (
        "line 6: connections.0.auth.token: PMS_KEY isn't" in install.run("apply", str(file)).stderr
    )
    install.env["PMS_KEY"] = SECRET
    failed = install.run("apply", str(file))
    assert (failed.returncode, "line 10: agents.0.timeZone" in failed.stderr) == (1, True)

    file.write_text(FILE)
    assert "  + timeZone: Europe/London\n" in install.run("apply", str(file), "--dry-run").stdout
    assert install.run("apply", str(file)).stdout.endswith("2 changes applied.\n")
    assert api.get("/connections").json()["data"][0]["status"] == "ready"
    printed = install.run("export").stdout
    assert SECRET not in printed
    assert read_config(printed).config == export(api)


def test_the_page_applies_only_what_it_has_previewed(api, site, endpoint):
    apply(api, clinic(endpoint.url))
    text = site.get("/settings/configuration/export").text.replace("north", "south")

    def post(text, **fields):
        return site.post(
            "/settings/configuration", data=fields, files={"file": ("a.yaml", text)}
        ).text

    def stamp(preview):
        return preview.partition('name="previewed" value="')[2].partition('"')[0]

    preview = post(text)
    assert "1 change to apply" in preview
    assert "Not applied" in post(text.replace("south", "east"), previewed=stamp(preview))
    api.add_agent(
        name="Meanwhile", customerUID=api.get("/customers").json()["data"][0]["customerUID"]
    )
    assert "Not applied" in (preview := post(text, previewed=stamp(preview)))
    assert "1 change applied" in post(text, previewed=stamp(preview))
    assert "No changes" in post(text)
    assert "Line 2: agents.0.customer" in post("agents:\n  - name: A")


def test_the_manuals_file_applies_without_a_warning(api):
    manual = (ROOT / "docs" / "configuration.md").read_text()
    file = read_config(manual.partition("```yaml\n")[2].partition("```")[0])
    file.fill_secrets({"HILL_KEY": SECRET})
    result = apply(api, file.config)
    assert (len(result["changes"]), result["warnings"]) == (5, [])
