"""Alerts through a mail server that has troubles of its own."""

import threading
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest

from tests.support.servers import wait_for
from tests.support.sites import add_tools, try_call
from tests.support.speed import retry_jobs_quickly
from tests.support.tenants import data


class _Smtp(StreamRequestHandler):
    def handle(self):
        self.say("421 Too busy" if self.server.is_down else "220 Ready")
        for line in self.rfile:
            command, answer = line[:4].upper(), "250 OK"
            if command == b"RCPT":
                to = line.decode().partition("<")[2].partition(">")[0]
                answer = "550 No such user" if to in self.server.refused else answer
            elif command == b"DATA":
                self.say("354 Go on")
                while self.rfile.readline() not in (b".\r\n", b""):
                    pass
                self.server.delivered.append(to)
            elif command == b"QUIT":
                answer = "221 Bye"
            self.say(answer)

    def say(self, text):
        self.wfile.write(f"{text}\r\n".encode())


@pytest.fixture
def smtp():
    with ThreadingTCPServer(("127.0.0.1", 0), _Smtp) as server:
        server.daemon_threads = True
        server.is_down, server.refused, server.delivered = False, set(), []
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def test_each_address_gets_its_alert_once_whatever_becomes_of_the_others(site, smtp, endpoint):
    site.env["OKTIVO_EMAIL_URL"] = f"smtp://127.0.0.1:{smtp.server_address[1]}"
    site.env["OKTIVO_ALERT_EMAIL"] = "operator@example.com"
    site.set_up()
    _, api = site.open(prepare=retry_jobs_quickly)
    smtp.is_down, smtp.refused = True, {"a@example.com"}
    endpoint.reply(status=500)
    try_call(api, add_tools(api, endpoint), "look")

    def undelivered():
        return {alert["to"]: alert["reason"] for alert in data(api.get("/alerts"))["undelivered"]}

    wait_for(lambda: undelivered().keys() == {"a@example.com", "this server's operator"})
    smtp.is_down = False
    wait_for(lambda: undelivered() == {"a@example.com": "The mail server refused the address"})
    assert smtp.delivered == ["operator@example.com"]
    smtp.refused.clear()
    wait_for(lambda: not undelivered())
    assert smtp.delivered == ["operator@example.com", "a@example.com"]
