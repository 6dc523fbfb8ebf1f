"""Django's ASGI handler, without the cost of a new thread and a new connection for each request."""

from concurrent.futures import ThreadPoolExecutor

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from asgiref.typing import ASGIReceiveCallable, ASGISendCallable, Scope
from django.core.handlers.asgi import ASGIHandler
from django.db import connections
from django.http import HttpRequest
from django.http.response import HttpResponseBase

_MOST_IDLE_THREADS = 4


class Handler(ASGIHandler):
    """Each request still has a thread to itself, so none waits for another."""

    def __init__(self) -> None:
        # Every view is synchronous. Loaded for ASGI, each middleware would change threads twice.
        self.load_middleware(is_async=False)
        self._idle: list[ThreadPoolExecutor] = []

    async def __call__(
        self, scope: Scope, receive: ASGIReceiveCallable, send: ASGISendCallable
    ) -> None:
        thread = self._idle.pop() if self._idle else ThreadPoolExecutor(1, "oktivo-request")
        is_kept = False
        try:
            async with ThreadSensitiveContext(executor=thread):
                await super().__call__(scope, receive, send)
            # After an error or a cancellation, the thread may still be at work.
            is_kept = len(self._idle) < _MOST_IDLE_THREADS
        finally:
            if is_kept:
                self._idle.append(thread)
            else:
                thread.submit(connections.close_all)
                thread.shutdown(wait=False)

    async def get_response_async(self, request: HttpRequest) -> HttpResponseBase:
        return await sync_to_async(self._respond)(request)

    def _respond(self, request: HttpRequest) -> HttpResponseBase:
        response = self.get_response(request)
        if response.status_code >= 500:
            # A crash can leave a cursor open, and SQLite would show later requests its old rows.
            connections.close_all()
        return response
