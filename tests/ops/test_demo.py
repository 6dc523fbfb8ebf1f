import doctest
import json
import re
import shlex
import shutil
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime

import httpx
import pytest

from tests.support.install import Install
from tests.support.servers import ROOT, wait_for
from tests.support.tenants import Api, data

ALEX = {"name": "Alex Sample", "date_of_birth": "1984-03-09"}


class Visitor:
    """Someone who has only what a first start prints."""

    def __init__(self, serving):
        self.serving = serving
        self.curl = serving.read(r"^(curl .*)\n")
        self.agent = serving.read(r"/agents/(\w+)/invoke")
        self.clinic = serving.read(r"clinic API, (http://[\d.]+:\d+)")
        self.email = serving.read(r"Email: +(\S+)")
        self.password = serving.read(r"Password: +(\S+)")
        self.api = Api(serving, serving.read(r"API key: +(\S+)"))

    def call(self, conversation, tool, turn=1, **arguments):
        return self.api.invoke(self.agent, arguments, tool, conversationId=conversation, turn=turn)

    def sign_in(self, password):
        return self.api.post("/auth/token", json={"email": self.email, "password": password})


def count_rows(install, rows):
    with closing(sqlite3.connect(install.data / "oktivo.sqlite3")) as database:
        return database.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Install(tmp_path_factory.mktemp("demo")) as install:
        yield install


@pytest.fixture(scope="module")
def visitor(demo):
    return Visitor(demo.serve("--demo"))


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_printed_curl_line_runs_a_tool_and_the_call_is_logged(visitor):
    result = json.loads(subprocess.check_output(shlex.split(visitor.curl)))
    assert result["result"]["name"] == "Alex Sample"
    assert set(result["result"]) == {"name", "appointments"}
    assert visitor.api.log(result)["toolName"] == "find_patient"


def test_a_first_start_leaves_tested_tools_and_logs_to_look_at(visitor):
    tools = data(visitor.api.get("/shared-tools"))
    assert [(bool(tool["verifiedAt"]), tool["warnings"]) for tool in tools] == [(True, [])] * 4
    logs = data(visitor.api.get("/dynamic-tool-logs?conversationId=sample-call-2"))
    assert {log["outcome"] for log in logs} >= {"succeeded", "failed"}
    assert "WARNING" not in visitor.serving.output


def test_the_printed_password_signs_in(visitor):
    assert data(visitor.sign_in(visitor.password))["access"]


def test_the_clinic_verifies_reads_back_books_only_a_free_offer_and_cancels(visitor):
    slots = visitor.call("a", "list_slots", from_date="2001-01-01")["result"]["slots"]
    assert slots[0] > datetime.now(UTC).isoformat()
    visitor.call("b", "list_slots")
    for wrong in ({"name": "Nobody"}, {"date_of_birth": "1984-03-10"}):
        assert visitor.call("a", "find_patient", **ALEX | wrong)["error"] == "rule_not_met"
    unverified = visitor.call("a", "book_appointment", slot=slots[0])
    assert "date of birth" in unverified["result"]["message"]

    visitor.call("a", "find_patient", name=" robin  SAMPLE", date_of_birth="2016-11-21")
    assert visitor.call("a", "book_appointment", slot="2099-01-01T09:00")["error"] == "rule_not_met"
    asked = visitor.call("a", "book_appointment", slot=slots[0])["result"]
    assert asked["say"].endswith(" for Robin Sample. Shall I book it?")
    booked = visitor.call("a", "book_appointment", turn=2, slot=slots[0])["result"]
    assert booked["slot"] == slots[0]

    visitor.call("b", "find_patient", **ALEX)
    visitor.call("b", "book_appointment", slot=slots[0])
    taken = visitor.call("b", "book_appointment", turn=2, slot=slots[0])["result"]
    assert taken["status"] == 409
    assert slots[1] in str(taken)

    held = visitor.call("a", "cancel_appointment", appointment_id=booked["appointment_id"])
    assert slots[0] not in visitor.call("a", "list_slots")["result"]["slots"]
    route = f"/agents/{visitor.agent}/confirmations/{held['confirmation']['id']}"
    assert visitor.api.post(route, json={"decision": "approve"}).json()["success"]
    assert visitor.call("a", "list_slots")["result"]["slots"] == slots


def test_the_readmes_phone_call_is_answered_as_shown(visitor):
    def book(turn):
        return visitor.call("readme", "book_appointment", turn, slot=slot)["result"]

    slot = visitor.call("readme", "list_slots")["result"]["slots"][0]
    readme, refused = (ROOT / "README.md").read_text(), book(1)
    visitor.call("readme", "find_patient", **ALEX)
    asked, booked, repeated = book(2), book(3), book(4)
    assert refused["message"] in readme
    assert (
        re.sub(r"(?<=That is ).*(?= for )", "Monday, June 9, 2031, 9:30 AM", asked["say"]) in readme
    )
    assert repeated.keys() - booked.keys() == {"alreadyDone"}
    visits = visitor.call("readme", "find_patient", **ALEX)["result"]["appointments"]
    assert [visit["id"] for visit in visits if visit["slot"] == slot] == [booked["appointment_id"]]


def test_the_booking_guide_runs_from_start_to_end(demo, visitor, monkeypatch):
    monkeypatch.setenv("OKTIVO_URL", visitor.serving.url)
    monkeypatch.setenv("OKTIVO_API_KEY", visitor.api.token)
    monkeypatch.setenv("CLINIC_URL", visitor.clinic)
    monkeypatch.setenv("CLINIC_KEY", (demo.data / "demo/clinic.key").read_text().strip())
    guide, names = (ROOT / "docs/booking-agent.md").read_text(), {}
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    for language, text in re.findall(r"^```(python|pycon)\n(.*?)^```", guide, re.M | re.S):
        if language == "python":
            exec(text, names)
        else:
            runner.run(doctest.DocTestParser().get_doctest(text, names, "guide", None, 0))
    names["client"].close()
    assert runner.tries
    assert not runner.failures


def test_the_clinic_needs_its_key(visitor):
    assert httpx.get(f"{visitor.clinic}/slots").status_code == 401


def test_only_the_clinic_is_an_allowed_target(visitor, endpoint):
    tool = {"toolName": "other", "toolDescription": "Other", "baseUrl": endpoint.url}
    refused = visitor.api.post("/shared-tools", json=tool)
    assert refused.status_code == 400
    assert "OKTIVO_ALLOWED_TARGETS" in refused.text


def test_the_demo_outlives_failed_starts_a_restart_and_losing_the_clinics_port(install):
    install.copy_tables()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert install.run("serve", "--demo", "--port", str(taken.getsockname()[1])).returncode
    interrupted = install.serve("--demo")
    wait_for((install.data / "demo/credentials.unshown").exists, seconds=120)
    wait_for(lambda: count_rows(install, "accounts_user") == 1)
    interrupted.stop(signal.SIGKILL)

    first = install.serve("--demo")
    port = str(httpx.URL(first.url).port)
    visitor = Visitor(first)
    before = visitor.call("a", "find_patient", **ALEX)
    assert before["result"]["appointments"]
    assert first.stop() == 0

    with socket.create_server(("127.0.0.1", httpx.URL(visitor.clinic).port)):
        again = install.serve("--demo", "--port", port, "--workers", "2")
        reset = again.read(r"^(OKTIVO_DATA_DIR=.* changepassword .*)\n")
        assert visitor.call("a", "find_patient", **ALEX)["result"] == before["result"]
    assert visitor.api.log(before)["outcome"] == "succeeded"
    signed_in = Api(again, data(visitor.sign_in(visitor.password))["access"])
    invoke = {"url": f"/agents/{visitor.agent}/invoke", "json": {"toolName": "list_slots"}}
    assert signed_in.post(**invoke).status_code == 200

    # In a session with no terminal, the prompt reads what is piped to it.
    password = "a new long password"
    subprocess.run(
        reset,
        shell=True,
        env=install.env,
        input=f"{password}\n{password}\n".encode(),
        start_new_session=True,
        check=True,
    )
    assert signed_in.post(**invoke).status_code == 401
    assert count_rows(install, "accounts_auditentry WHERE action = 'user.password_changed'") == 2
    assert visitor.sign_in(password).status_code == 200
    assert again.stop() == 0
    assert "Password:" not in again.output
    assert "Traceback" not in first.output + again.output
