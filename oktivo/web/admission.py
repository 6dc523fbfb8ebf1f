"""Who may send a large body, and the queues in which costly requests wait for their turn."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from importlib import import_module
from weakref import WeakValueDictionary

from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, parse_cookie
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oktivo.accounts.authentication import bearer_token, check_internal_secret
from oktivo.accounts.models import User
from oktivo.core.errors import Unauthenticated, Unavailable
from oktivo.core.limits import MAX_DOCUMENT_BYTES, MAX_REQUEST_BYTES
from oktivo.web.bodies import header
from oktivo.web.gateway.router import authorize, find_route
from oktivo.web.operations import API_ROOT
from tools_app.runtime import Runtime

# The routes that accept a larger body than the default.
_DOCUMENT_ROUTES = {
    ("POST", f"{API_ROOT}/shared-tools/import/openapi"),
    ("POST", "/tools/import/openapi"),
    ("POST", f"{API_ROOT}/config/apply"),
    ("POST", "/settings/configuration"),
}
# The routes that are answered one at a time, and the queue of each.
_COSTLY_ROUTES = {
    ("POST", f"{API_ROOT}/auth/token"): "sign-ins",
    ("POST", "/login"): "sign-ins",
    ("GET", f"{API_ROOT}/config"): "exports",
    ("GET", "/settings/configuration/export"): "exports",
}
# What one organization's uploads may hold while they arrive.
_UPLOAD_BYTES = 2 * MAX_DOCUMENT_BYTES
_LONGEST_QUEUE = 100


def body_limit(scope: Scope) -> int:
    is_document = (scope["method"], scope["path"]) in _DOCUMENT_ROUTES
    return MAX_DOCUMENT_BYTES if is_document else MAX_REQUEST_BYTES


class SignedOut(Exception):
    """A page's upload came with no session."""


def lead_to_sign_in(scope: Scope) -> Response:
    url = redirect_to_login(scope["path"]).url
    if header(scope, b"hx-request"):
        return Response(headers={"HX-Redirect": url})
    return RedirectResponse(url, 302)


class _Queue:
    def __init__(self, at_once: int) -> None:
        self._turns, self._room = asyncio.Semaphore(at_once), at_once + _LONGEST_QUEUE

    @asynccontextmanager
    async def turn(self, what: str) -> AsyncIterator[None]:
        if not self._room:
            raise Unavailable(f"Too many {what} are waiting. Try again shortly")
        self._room -= 1
        try:
            async with self._turns:
                yield
        finally:
            self._room += 1


class Admission:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._queues = WeakValueDictionary[object, _Queue]()

    @asynccontextmanager
    async def upload(self, scope: Scope) -> AsyncIterator[None]:
        """A turn to send a large body. Strangers share one queue, and can't send a document."""
        sender, limit = await self._identify(scope), body_limit(scope)
        if not sender and limit > MAX_REQUEST_BYTES:
            if _is_page(scope):
                raise SignedOut
            raise Unauthenticated("Send an API key or a token to upload a document")
        queue = self._queues.setdefault((sender, limit), _Queue(_UPLOAD_BYTES // limit))
        async with queue.turn("uploads"):
            yield

    async def in_turn(self, app: ASGIApp, scope: Scope) -> ASGIApp:
        """`app` itself, or for a costly route, once it is this request's turn."""
        if not (name := _COSTLY_ROUTES.get((scope["method"], scope["path"]))):
            return app
        turn = AsyncExitStack()
        await turn.enter_async_context(self._queues.setdefault(name, _Queue(1)).turn(name))

        async def answer(scope: Scope, receive: Receive, send: Send) -> None:
            async def send_after_turn(message: Message) -> None:
                # The work is done, and a client that reads slowly must not hold up the next.
                await turn.aclose()
                await send(message)

            async with turn:
                await app(scope, receive, send_after_turn)

        return answer

    async def _identify(self, scope: Scope) -> str:
        """The sender's organization, or "" for a stranger whom the route itself must judge."""
        if found := find_route(scope):
            return (await authorize(self._runtime, found[0], scope))[0].organization_id
        if _is_page(scope):
            return await self._runtime.query(_find_organization, header(scope, b"cookie"))
        with suppress(Unauthenticated):
            check_internal_secret(header(scope, b"x-api-secret"))
            return "internal"
        if authorization := header(scope, b"authorization"):
            actor, _ = await self._runtime.catalog.admit(bearer_token(authorization))
            return actor.organization_id
        return ""


def _is_page(scope: Scope) -> bool:
    return not scope["path"].startswith(f"{API_ROOT}/")


def _find_organization(cookies: str) -> str:
    request, key = HttpRequest(), parse_cookie(cookies).get(settings.SESSION_COOKIE_NAME)
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(key)
    user = get_user(request)
    return user.organization_id if isinstance(user, User) else ""
