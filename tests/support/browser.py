"""A real Chromium, and a plain client, signed in to the pages of the shared server."""

import asyncio
import html
import os
import re
import secrets
import shutil
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import cache
from itertools import count
from types import SimpleNamespace
from urllib.parse import parse_qs, urljoin, urlsplit

import httpx
import pytest
from django.contrib import auth
from django.contrib.sessions.models import Session
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from playwright.sync_api import expect, sync_playwright

from tests.support.log_rows import roll_up_job_held_off
from tests.support.transport import Transport

# The shell is the same engine without a browser's own windows, which cost more than most tests.
_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser")
# Each of these starts or keeps a process that no test uses.
_UNUSED = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,PreloadTopChromeWebUI,"
    "SpareRendererForSitePerProcess,RenderDocument,BackForwardCache,PaintHolding"
)
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    f"--disable-features={_UNUSED}",
    # Fewer processes to start, and fewer messages between them.
    "--process-per-site",
    "--in-process-gpu",
    "--enable-features=NetworkServiceInProcess2",
]
# No one can use a page that isn't shown yet, but Playwright can, unless it is marked as disabled.
_DISABLE_WHILE_LOADING = """
new MutationObserver((_, observer) => {
  observer.disconnect();
  if (document.readyState === "loading") document.documentElement.ariaDisabled = "true";
}).observe(document, { childList: true });
addEventListener("DOMContentLoaded", () => (document.documentElement.ariaDisabled = null));
"""
MARKUP = '<img src=x onerror="alert(1)">'


def django_client(user):
    client = Client(headers={"host": "localhost"})
    client.cookies["sessionid"] = session_of(user)
    return client


def session_of(user):
    """The key of a new session. `force_login` would take several queries to make it."""
    signed_in = {
        auth.SESSION_KEY: user.id,
        auth.BACKEND_SESSION_KEY: "django.contrib.auth.backends.ModelBackend",
        auth.HASH_SESSION_KEY: user.get_session_auth_hash(),
    }
    return Session.objects.create(
        session_key=secrets.token_hex(16),
        session_data=Session.objects.encode(signed_in),
        expire_date=timezone.now() + timedelta(weeks=2),
    ).session_key


class Site(httpx.Client):
    """For pages' tests that need no browser. It passes the CSRF check, and follows no redirect."""

    def __init__(self, server, user=None):
        token = "t" * 32
        super().__init__(
            base_url=server.url,
            cookies={"csrftoken": token, **({"sessionid": session_of(user)} if user else {})},
            headers={"X-CSRFToken": token},
            timeout=60,
            transport=Transport(),
        )


# The first roll-up gives figures one more query to make.
@roll_up_job_held_off()
def assert_queries_dont_grow(user, path, add_row):
    """`add_row(n)` adds the nth row to what the page lists."""
    client, counts = django_client(user), []
    for numbers in (range(1), range(1, 6)):
        for number in numbers:
            add_row(number)
        assert client.get(path).status_code == 200
        with CaptureQueriesContext(connection) as queries:
            client.get(path)
        counts.append(len(queries))
    assert 0 < counts[1] <= counts[0], [query["sql"] for query in queries]


def follow_links(site, *starts, within=""):
    """Opens each path once for each set of query names. Gives the text seen at each path."""
    waiting, seen, texts = list(starts), set(), defaultdict(str)
    while waiting:
        url = urlsplit(address := waiting.pop())
        if (key := (url.path, *sorted(parse_qs(url.query)))) in seen:
            continue
        seen.add(key)
        response = site.get(address, follow_redirects=True)
        assert response.status_code == 200, address
        texts[url.path] += response.text
        for link in re.findall(r'(?:<a [^>]*?href|hx-get)="([/?][^"]*)"', response.text):
            if re.match(within, link := urljoin(address, html.unescape(link))):
                waiting.append(link)
    return texts


def expect_toast(page, text):
    expect(page.locator("#toasts")).to_contain_text(text)


@pytest.fixture
def site(tenant):
    with Site(tenant.server, tenant.admin) as client:
        yield client


@pytest.fixture(scope="session")
def _chromium():
    if not (program := next(filter(None, map(shutil.which, _PROGRAMS)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium isn't installed")
    with sync_playwright() as playwright:
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        chromium = playwright.chromium.launch(
            executable_path=program, args=FLAGS, chromium_sandbox=not is_root
        )
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield chromium, loop
        asyncio._set_running_loop(loop)


@pytest.fixture
def browser(_chromium, monkeypatch):
    """One Chromium for the whole run.

    Playwright leaves its event loop marked as running in this thread. The mark is kept to the tests
    that use it, so that others can run loops of their own, and here Django is told to ignore it.
    """
    chromium, loop = _chromium
    monkeypatch.setattr("django.utils.asyncio.get_running_loop", _no_loop)
    monkeypatch.setattr("asgiref.local.asyncio", SimpleNamespace(get_running_loop=_no_loop))
    asyncio._set_running_loop(loop)
    yield chromium
    asyncio._set_running_loop(None)


def _no_loop():
    raise RuntimeError("no running event loop")


def _new_context(browser, server, timezone_id="UTC", **options):
    context = browser.new_context(
        base_url=server.url, timezone_id=timezone_id, reduced_motion="reduce", **options
    )
    context.set_default_timeout(15_000)
    context.add_init_script(_DISABLE_WHILE_LOADING)
    return context


@cache
def _lasting_tab(browser, server):
    """It keeps a context's process alive, with its fonts, styles and compiled scripts."""
    tab = _new_context(browser, server).new_page()
    # For a document that names no icon, a full Chromium would ask for /favicon.ico.
    tab.goto("/login")
    return tab


@contextmanager
def _borrow_context(browser, server):
    lasting = _lasting_tab(browser, server)
    lasting.context.clear_cookies()
    lasting.evaluate("localStorage.clear()")
    yield lasting.context
    for tab in lasting.context.pages:
        if tab != lasting:
            tab.close()


@pytest.fixture
def open_page(browser, server):
    """`open_page(user, timezone_id="Asia/Tokyo")`: a tab, with Playwright's context options.

    A console or CSP error fails the test, unless the test expects its status: `refusals=[403]`.
    A test's first tab is in a context that later tests use too, unless it has options. So give
    one to a tab whose context is to be changed, as `page.clock` does.
    """
    errors, opened = [], count()

    def open_as(user=None, refusals=(), **options):
        def note(message):
            is_expected = any(re.search(rf"(status of|Code) {s}", message.text) for s in refusals)
            if message.type == "error" and not is_expected:
                errors.append(f"{message.text} {message.location['url']}")

        if next(opened) or options:
            context = stack.enter_context(_new_context(browser, server, **options))
        else:
            context = stack.enter_context(_borrow_context(browser, server))
        listeners = {"console": note, "weberror": lambda failure: errors.append(str(failure.error))}
        for event, listener in listeners.items():
            context.on(event, listener)
            listening.callback(context.remove_listener, event, listener)
        cookies = {"timezone": options.get("timezone_id", "UTC")}
        if user:
            cookies["sessionid"] = session_of(user)
        context.add_cookies(
            [{"name": k, "value": v, "url": server.url} for k, v in cookies.items()]
        )
        return context.new_page()

    expect.set_options(timeout=15_000)
    with ExitStack() as listening, ExitStack() as stack:
        yield open_as
    assert not errors


@pytest.fixture
def page(open_page, tenant):
    return open_page(tenant.admin)
