"""`/healthz` for a load balancer, and `/metrics` for Prometheus."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress

from django.db import Error
from prometheus_client import REGISTRY, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.responses import Response
from starlette.types import ASGIApp, Scope

from oktivo.accounts.authentication import bearer_token, check_internal_secret
from oktivo.core.errors import Unavailable
from oktivo.db.threads import with_connection
from oktivo.jobs.selectors import measure_queue
from oktivo.web.bodies import header
from oktivo.web.envelope import success
from oktivo.web.gateway.routes import json_response
from tools_app.runtime import Runtime


async def answer_health(runtime: Runtime, scope: Scope) -> ASGIApp:
    if not await runtime.catalog.revisions.is_reachable():
        raise Unavailable("The database can't be reached")
    return json_response(success({"status": "ok"}))


async def answer_metrics(runtime: Runtime, scope: Scope) -> ASGIApp:
    secret, authorization = header(scope, b"x-api-secret"), header(scope, b"authorization")
    check_internal_secret(secret or (authorization and bearer_token(authorization)))
    metrics = _Metrics(await runtime.catalog.revisions.is_reachable())
    return Response(
        await asyncio.to_thread(generate_latest, metrics),
        media_type="text/plain; version=0.0.4",
        headers={"Cache-Control": "no-store"},
    )


PROBES = {"/healthz": answer_health, "/metrics": answer_metrics}


class _Metrics(CollectorRegistry):
    def __init__(self, is_database_up: bool) -> None:
        super().__init__()
        self._is_database_up = is_database_up

    def collect(self) -> Iterator[Metric]:
        # With several workers, whichever is asked adds up the counts of all.
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            yield from MultiProcessCollector(None).collect()  # type: ignore[no-untyped-call]
        else:
            yield from REGISTRY.collect()
        yield GaugeMetricFamily(
            "oktivo_database_up", "Whether the database answers.", int(self._is_database_up)
        )
        if self._is_database_up:
            with suppress(Error):
                count, seconds = with_connection(measure_queue)
                yield GaugeMetricFamily("oktivo_jobs_queued", "Jobs that wait for a worker.", count)
                yield GaugeMetricFamily(
                    "oktivo_jobs_wait_seconds", "How long the oldest of them has waited.", seconds
                )
