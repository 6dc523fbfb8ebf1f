"""The ASGI app: call routes first, then static files, and Django for everything else."""

import asyncio
import gc
import logging
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.staticfiles.finders import get_finders
from django.urls import get_resolver
from servestatic import ServeStaticASGI
from starlette.requests import ClientDisconnect
from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from oktivo.core.errors import Invalid, Refusal
from oktivo.db.threads import with_connection
from oktivo.jobs.worker import embedded_worker
from oktivo.ops.startup import load_digest_key
from oktivo.web.admission import Admission, SignedOut, body_limit, lead_to_sign_in
from oktivo.web.bodies import Body, header
from oktivo.web.envelope import CRASHED, failure, failure_headers
from oktivo.web.gateway.probes import PROBES
from oktivo.web.gateway.router import enter, find_route
from oktivo.web.gateway.routes import json_response
from oktivo.web.handler import Handler
from tools_app.runtime import CALLER_TRACE, Runtime, open_runtime

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_THREAD_SWITCHES = 0.0005


class Server:
    runtime: Runtime

    def __init__(self) -> None:
        logging.captureWarnings(True)
        public = urlsplit(settings.PUBLIC_URL)
        self._https_host = public.netloc if public.scheme == "https" else None
        self._lifespan = Router(lifespan=self._run).lifespan
        self._site = ServeStaticASGI(Handler(), allow_all_origins=False)
        for finder in get_finders():
            for storage in finder.storages.values():  # type: ignore[attr-defined]
                self._site.add_files(storage.location, prefix=settings.STATIC_URL)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            try:
                await self._lifespan(scope, receive, send)
            except Exception:
                # uvicorn would log only the traceback's text, which the log's format leaves out.
                logger.exception("The server failed to start or to stop")
                raise
            return
        body = Body(scope, receive)
        try:
            content = await body.read(body_limit(scope), self._admission.upload)
            app = await self._route(scope, content)
        except ClientDisconnect:
            return
        except SignedOut:
            await body.refuse(lead_to_sign_in(scope), send)
        except Refusal as refusal:
            answer = json_response(failure(refusal), refusal.status, failure_headers(refusal))
            await body.refuse(answer, send)
        except Exception:
            logger.exception("%s %s failed", scope["method"], scope["path"])
            await body.refuse(json_response(CRASHED, 500), send)
        else:
            await app(scope, body.replay, send)

    async def _route(self, scope: Scope, body: bytes) -> ASGIApp:
        # PostgreSQL raises on a NUL character, so it is refused here for every view.
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            raise Invalid("The URL holds a NUL character")
        if self.runtime.tracer:
            CALLER_TRACE.set(header(scope, b"traceparent"))
        if found := find_route(scope):
            return await enter(self.runtime, *found, scope, body)
        if probe := PROBES.get(scope["path"]):
            return await probe(self.runtime, scope)
        # The operator has said that this name is served over https, so no header need be believed.
        if header(scope, b"host").lower() == self._https_host:
            scope["scheme"] = "https"
        return await self._admission.in_turn(self._site, scope)

    @asynccontextmanager
    async def _run(self, _: object) -> AsyncIterator[None]:
        # With several workers, this isn't the process that prepared the database.
        await asyncio.to_thread(with_connection, load_digest_key)
        async with open_runtime() as self.runtime:
            self._admission = Admission(self.runtime)
            jobs = ExitStack()
            await asyncio.to_thread(jobs.enter_context, embedded_worker())
            get_resolver().check()
            # Objects that exist by now live for good, so the garbage collector needn't walk them.
            gc.freeze()
            # After each read or write, the loop waits this long for a busy thread: 5 ms by default.
            sys.setswitchinterval(_SECONDS_BETWEEN_THREAD_SWITCHES)
            try:
                yield
            finally:
                # Stop on a thread, because a job that is finishing may need this loop.
                await asyncio.to_thread(jobs.close)
