"""The base of the management API. No handler runs before its operation's rules have passed."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

from django.db import InterfaceError, OperationalError
from django.db.models import QuerySet
from django.http import HttpResponseBase
from pydantic import Field
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from oktivo.accounts.access import Actor, M
from oktivo.accounts.authentication import authenticate, bearer_token, check_internal_secret
from oktivo.core.api_model import ApiModel, Line, json_names
from oktivo.core.errors import MethodNotAllowed, Refusal, Unavailable
from oktivo.core.jsonvalue import Json, JsonObject, dump_json, parse_object
from oktivo.web.envelope import CRASHED, failure, failure_headers, success
from oktivo.web.operations import Operation
from oktivo.web.queries import refuse_unknown_filters

Handler = TypeVar("Handler", bound=Callable[..., HttpResponseBase])
S = TypeVar("S", bound=ApiModel)

logger = logging.getLogger(__name__)


class Paging(ApiModel):
    limit: int = Field(default=100, ge=1, le=1000)
    after: Line = ""


def operation(summary: str, *args: Any, **kwargs: Any) -> Callable[[Handler], Handler]:
    """Declares a handler's `Operation`."""

    def declare(handler: Handler) -> Handler:
        handler.operation = Operation(summary, *args, **kwargs)  # type: ignore[attr-defined]
        return handler

    return declare


class _Json(BaseRenderer):
    media_type = "application/json"
    charset = None

    def render(self, data: Json, *_: Any, **__: Any) -> bytes:
        return dump_json(data)


class _AlwaysJson(BaseContentNegotiation):
    def select_renderer(self, *_: Any, **__: Any) -> tuple[BaseRenderer, str]:
        return _Json(), _Json.media_type


class ApiView(APIView):
    authentication_classes = ()
    permission_classes = ()
    renderer_classes = (_Json,)
    content_negotiation_class = _AlwaysJson
    http_method_names = ["get", "post", "put", "patch", "delete"]

    actor: Actor
    operation: Operation

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if (declared := self.operations().get(request.method or "")) is None:
            raise MethodNotAllowed(list(self.operations()))
        self.operation = declared
        if declared.caller == "internal":
            check_internal_secret(request.headers.get("x-api-secret", ""))
        elif declared.caller == "actor":
            self.actor = authenticate(bearer_token(request.headers.get("Authorization", "")))
            self.actor.require(declared.scope, declared.feature)
        if models := list(filter(None, [declared.query, Paging if declared.is_paged else None])):
            names = [name for model in models for name in json_names(model)]
            refuse_unknown_filters(request.query_params, names)

    @classmethod
    def operations(cls) -> dict[str, Operation]:
        handlers = {name: getattr(cls, name, None) for name in cls.http_method_names}
        return {name.upper(): handler.operation for name, handler in handlers.items() if handler}

    @cached_property
    def fields(self) -> JsonObject:
        """The body, which is JSON whatever its Content-Type says."""
        return parse_object(self.request.body)

    def query(self, model: type[S]) -> S:
        """Parses the query parameters that belong to this model. A blank one counts as left out."""
        names = json_names(model)
        sent: Mapping[str, str] = self.request.query_params.dict()
        return model.parse({name: text for name, text in sent.items() if text and name in names})

    def reply(self, data: Json) -> Response:
        return Response(success(data) if self.operation.is_wrapped else data, self.operation.status)

    def page(
        self,
        rows: QuerySet[M],
        present: Callable[[Sequence[M]], list[Json]],
        *,
        newest_first: bool = False,
    ) -> Response:
        paging = self.query(Paging)
        if paging.after:
            rows = (
                rows.filter(pk__lt=paging.after)
                if newest_first
                else rows.filter(pk__gt=paging.after)
            )
        found = list(rows.order_by("-pk" if newest_first else "pk")[: paging.limit + 1])
        shown = found[: paging.limit]
        last = shown[-1].pk if len(found) > len(shown) else None
        return Response({**success(present(shown)), "next": last})

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, OperationalError | InterfaceError):
            logger.error("The database refused a request: %s", exc)
            exc = Unavailable(
                "The database is unavailable, and nothing was saved. Try again shortly"
            )
        if isinstance(exc, Refusal):
            return Response(failure(exc), exc.status, headers=failure_headers(exc))
        logger.error("%s %s failed", self.request.method, self.request.path, exc_info=exc)
        return Response(CRASHED, 500)


def each(present: Callable[[M], Json]) -> Callable[[Sequence[M]], list[Json]]:
    """Adapts a function of one row for `page`, which takes a function of all the rows."""
    return lambda rows: [present(row) for row in rows]
