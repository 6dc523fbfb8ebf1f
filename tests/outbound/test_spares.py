"""Connections opened ahead of a call. Minutes pass on a loop whose clock skips its waits."""

import asyncio
import math
import selectors
import ssl
import subprocess
import sys
import time

import pytest

from oktivo.connections.targets import address_policy
from oktivo.outbound import connector, spares
from oktivo.outbound.addresses import AddressPolicy, Target
from oktivo.outbound.sender import Sender
from tests.outbound.scenarios import StubResolver, send
from tests.support.certificates import serving
from tests.support.endpoint import Endpoint
from tests.support.install import Install
from tests.support.servers import ROOT, wait_for

CLINIC = Target("clinic.test", 443)


class SkippingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout
        return []


@pytest.fixture
def simulate(monkeypatch):
    def run(scenario):
        loop = asyncio.SelectorEventLoop(selector := SkippingSelector())
        loop.time = lambda: selector.now
        monkeypatch.setattr(spares, "monotonic", loop.time)
        kept = spares.Spares()
        try:
            return loop.run_until_complete(scenario(kept))
        finally:
            loop.run_until_complete(kept.close())
            loop.close()

    return run


class Socket:
    should_close = is_closed = has_timed_out = False

    def __init__(self, closes_at):
        self.closes_at = closes_at

    def is_connected(self):
        return not self.is_closed and spares.monotonic() < self.closes_at

    is_silent = is_connected

    def abort(self):
        self.has_timed_out = spares.monotonic() >= self.closes_at
        self.is_closed = True


class Remote:
    """Closes a connection that has carried nothing after `keeps` seconds."""

    def __init__(self, keeps=math.inf, room=math.inf):
        self.keeps, self.room, self.sockets, self.most_open = keeps, room, [], 0

    @property
    def open(self):
        return sum(each.is_connected() for each in self.sockets)

    async def dial(self, deadline):
        if self.open >= self.room:
            await asyncio.sleep(deadline - spares.monotonic())
            raise TimeoutError
        self.sockets.append(opened := Socket(spares.monotonic() + self.keeps))
        self.most_open = max(self.most_open, self.open)
        await asyncio.sleep(0.16)
        return opened


@pytest.mark.parametrize("keeps", [0.1, 0.9, 2, 5, 10, 60, math.inf])
def test_a_write_never_gets_a_spare_that_is_about_to_be_closed(simulate, keeps):
    for moment in [tenths / 10 for tenths in range(1, 900, 7)]:

        async def scenario(kept, moment=moment):
            kept.want(CLINIC, "org", 300, Remote(keeps).dial)
            await asyncio.sleep(moment)
            return kept.take(CLINIC, resendable=False)

        if spare := simulate(scenario):
            assert spare.closes_at - moment >= keeps / 2, moment
        else:
            assert keeps < 5 or moment < 3, moment


@pytest.mark.parametrize("keeps", [5, 10, 30, math.inf])
def test_a_spares_age_never_shortens_a_write_that_is_timed_from_the_dial(simulate, keeps):
    taken = []
    for moment in range(1, 90):

        async def scenario(kept, moment=moment):
            kept.want(CLINIC, "org", 300, Remote(keeps).dial)
            await asyncio.sleep(moment)
            return kept.take(CLINIC, resendable=False, needed_for=10)

        if spare := simulate(scenario):
            assert spare.closes_at - moment >= 10, moment
            taken.append(moment)
    assert set(taken) >= set(range(25, 90)) if keeps >= 30 else not taken


@pytest.mark.parametrize(("keeps", "timeouts"), [(10, 1), (20, 1), (30, 0)])
def test_a_server_is_not_made_to_time_out_again_and_again(simulate, keeps, timeouts):
    remote = Remote(keeps)

    async def scenario(kept):
        kept.want(CLINIC, "org", 3000, remote.dial)
        await asyncio.sleep(3010)

    simulate(scenario)
    assert sum(each.has_timed_out for each in remote.sockets) == timeouts


def test_a_restart_does_not_pass_for_a_short_timeout(simulate):
    remote = Remote()

    async def scenario(kept):
        kept.want(CLINIC, "org", 300, remote.dial)
        await asyncio.sleep(12)
        for each in remote.sockets:
            each.closes_at = 12
        await asyncio.sleep(70)
        kept.want(CLINIC, "org", 300, remote.dial)
        await asyncio.sleep(50)
        return kept.take(CLINIC, resendable=False, needed_for=10)

    assert simulate(scenario)


def test_spares_keep_within_their_share_of_open_files(simulate):
    remote, late = Remote(), Remote()

    async def scenario(_):
        kept = spares.Spares(most_sockets=32)
        for number in range(100):
            kept.want(Target(f"{number}.test", 443), "greedy", 60, remote.dial)
        kept.want(CLINIC, "late", 60, late.dial)
        for number in range(100):
            kept.want(Target(f"{number}.test", 443), f"org {number}", 60, remote.dial)
        await asyncio.sleep(70)

    simulate(scenario)
    assert late.sockets
    assert 10 <= remote.most_open + late.most_open <= 32


def test_spares_are_few_and_stop_by_themselves(simulate):
    remote = Remote()

    async def scenario(kept):
        for _ in range(100):
            kept.want(CLINIC, "org", 300, remote.dial)
        await asyncio.sleep(305)
        assert remote.open == 0
        await asyncio.sleep(1000)

    simulate(scenario)
    assert remote.most_open <= 3
    assert 20 < len(remote.sockets) < 50


def test_an_organization_has_only_its_share_of_hosts(simulate):
    remotes = {f"org{number}": Remote() for number in range(6)}

    async def scenario(kept):
        for owner, remote in remotes.items():
            for port in range(100):
                kept.want(Target(owner, port), owner, 300, remote.dial)
        await asyncio.sleep(0.5)

    simulate(scenario)
    assert [len(remote.sockets) for remote in remotes.values()] == [64, 64, 64, 64, 0, 0]


def test_a_server_with_room_for_one_connection_is_left_alone(simulate):
    remote = Remote(room=1)

    async def scenario(kept):
        for _ in range(60):
            kept.want(CLINIC, "org", math.inf, remote.dial)
            await asyncio.sleep(10)
            assert remote.open == 0

    simulate(scenario)
    assert len(remote.sockets) == 1


@pytest.mark.parametrize("moment", [0.1, 0.5, 7, 50])
def test_no_spare_stays_ahead_of_a_request(simulate, moment):
    remote = Remote()

    async def scenario(kept):
        kept.want(CLINIC, "org", 300, remote.dial)
        await asyncio.sleep(moment)
        taken, earlier = kept.take(CLINIC, resendable=False), remote.sockets.copy()
        await asyncio.sleep(0.2)
        assert [each for each in earlier if each.is_connected()] == ([taken] if taken else [])

    simulate(scenario)


@pytest.fixture
def reached(monkeypatch):
    """Warms URLs with a resolver and a socket factory that only take notes."""
    names, addresses = [], []

    class Resolver(StubResolver):
        async def resolve(self, host, port=0, family=0):
            names.append(host)
            return await StubResolver(["10.0.0.1"]).resolve(host, port)

    class Sockets:
        def __getattr__(self, name):
            return getattr(real, name)

        def socket(self, *_):
            addresses.append(connector._current_exchange.get().target.host)
            raise ConnectionRefusedError

    real = connector.socket
    monkeypatch.setattr(connector, "socket", Sockets())

    async def warm(policy, urls):
        sender = Sender(policy, resolver=Resolver())
        for url in urls:
            sender.warm(url, "org", time.monotonic() + 60)
        # Each host's keeper ends once its dial has failed.
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
        await sender.close()
        return names, addresses

    return lambda policy, *urls: asyncio.run(warm(policy, urls))


SAMPLES = [
    "https://api.example.com",
    "https://192.0.2.1",
    "https://localhost",
    "https://127.0.0.1.example.com",
    "https://127.0.0.1:8443",
]


def test_the_tests_own_policy_warms_only_loopback(reached):
    assert reached(address_policy(), *SAMPLES) == ([], ["127.0.0.1"])


def test_installs_and_benchmarks_warm_only_loopback_whatever_is_allowed(reached, tmp_path):
    script = (
        "from benchmarks.instance import make_environment\n"
        "print(make_environment('', '', '')['OKTIVO_WARM_UP'])"
    )
    mode = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).strip()
    assert Install(tmp_path).env["OKTIVO_WARM_UP"] == mode
    policy = AddressPolicy(["0.0.0.0/0", "api.example.com"], mode)
    assert reached(policy, *SAMPLES) == ([], ["127.0.0.1"])


def test_warming_can_be_off(reached):
    assert reached(AddressPolicy(["127.0.0.1"], "off"), *SAMPLES) == ([], [])


def test_warming_passes_the_guard_and_skips_plain_http(reached):
    urls = "https://private.test", "https://127.0.0.1", "http://plain.test", "https://listed.test"
    policy = AddressPolicy(["listed.test", "plain.test"], "on")
    assert reached(policy, *urls, "", "nonsense") == (
        ["private.test", "listed.test"],
        ["listed.test"],
    )


@pytest.mark.parametrize(("resendable", "connection"), [(True, 1), (False, 2)])
def test_only_a_read_takes_a_spare_of_unproven_life(
    certificate, monkeypatch, resendable, connection
):
    monkeypatch.setattr(spares, "_SECONDS_BETWEEN_DIALS", 10)

    async def scenario(url):
        trust = ssl.create_default_context(cafile=certificate)
        policy = AddressPolicy(["127.0.0.1"], "on")
        sender = Sender(policy, resolver=StubResolver(["127.0.0.1"]), ssl=trust)
        sender.warm(url, "org", time.monotonic() + 60)
        [(host, _, _)] = sender._connector.spares._kept.values()
        await asyncio.to_thread(wait_for, lambda: host._spares)
        await asyncio.sleep(0.1)  # For TLS's session tickets.
        assert (await send(sender, url, resendable=resendable)).status == 200
        await sender.close()

    with Endpoint(ssl=serving(certificate)) as endpoint:
        asyncio.run(scenario(f"https://clinic.test:{endpoint.port}"))
    assert [request.connection for request in endpoint.requests] == [connection]


@pytest.mark.parametrize(("offer", "connection"), [("keep-alive", 2), ("close", 3)])
def test_a_write_that_may_outlast_a_spare_takes_it_only_from_a_host_that_keeps_alive(
    certificate, monkeypatch, offer, connection
):
    monkeypatch.setattr(spares, "_SECONDS_BETWEEN_DIALS", 10)
    monkeypatch.setattr(connector, "_KEEPALIVE_SECONDS", 0.01)

    async def scenario(url):
        trust = ssl.create_default_context(cafile=certificate)
        policy = AddressPolicy(["127.0.0.1"], "on")
        sender = Sender(policy, resolver=StubResolver(["127.0.0.1"]), ssl=trust)
        await send(sender, url, resendable=True)
        sender.warm(url, "org", time.monotonic() + 60)
        [(host, _, _)] = sender._connector.spares._kept.values()
        await asyncio.to_thread(wait_for, lambda: host._spares)
        await asyncio.sleep(0.1)  # For TLS's session tickets.
        host._patience = 20
        assert (await send(sender, url, resendable=False, within=30)).status == 200
        await sender.close()

    with Endpoint(ssl=serving(certificate)) as endpoint:
        endpoint.reply(headers={"Connection": offer})
        asyncio.run(scenario(f"https://clinic.test:{endpoint.port}"))
    assert [request.connection for request in endpoint.requests] == [1, connection]
