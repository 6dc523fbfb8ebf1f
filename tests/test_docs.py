"""The manual's examples work, and its links lead somewhere."""

import json
import os
import re
import shutil
import subprocess

import pytest

from tests.servers import ROOT
from tests.tenants import data

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
def test_the_quick_start_runs_a_tool_and_reads_its_log(server, api, endpoint):
    endpoint.reply({"order": {"status": "shipped"}})
    printed = subprocess.check_output(
        ["bash", "-euo", "pipefail", "-c", "".join(blocks("quick-start.md", "sh"))],
        env={**os.environ, "OKTIVO": server.url, "KEY": api.token, "SHOP": endpoint.url},
        text=True,
    )
    assert [request.target for request in endpoint.requests] == ["/orders/A7"]
    for shown in ('"type": "function"', '"status": "shipped"', '"Bearer [redacted]"'):
        assert shown in printed


def test_the_sample_tool_saves_without_a_warning(api):
    tool = json.loads(blocks("tools.md", "json")[0])
    assert data(api.post("/shared-tools", json=tool))["warnings"] == []


def test_the_signature_snippet_verifies_a_real_call(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, kind="webhook")
    api.invoke(agent)
    given = {"secret": data(api.get("/signing-secret"))["secret"], "request": endpoint.requests[0]}
    exec(blocks("tools.md", "python")[0], given)
    assert given["call"]["tool"] == "book"


def test_every_link_leads_to_a_file_and_a_heading():
    links = [
        (page, *target.partition("#")[::2])
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text())
    ]
    assert len(links) > len(PAGES)
    for page, name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists(), (page.name, name)
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, (page.name, name, anchor)
