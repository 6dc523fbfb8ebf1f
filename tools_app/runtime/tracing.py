"""A span for each call, exported as the standard `OTEL_*` variables say.

The provider is never made the global one. The MCP and model SDKs would send their own spans to
that, with error messages and prompts in them.
"""

import logging
import os
from collections.abc import Awaitable
from contextvars import ContextVar
from importlib import import_module
from threading import Thread
from typing import TYPE_CHECKING

from oktivo.core.results import PUT_OFF, CallResult

if TYPE_CHECKING:
    from tools_app.runtime.run import Run

logger = logging.getLogger(__name__)

# The `traceparent` of the request that is being served.
CALLER_TRACE = ContextVar("caller_trace", default="")

_EXPORTERS = {
    "http/protobuf": "opentelemetry.exporter.otlp.proto.http.trace_exporter",
    "grpc": "opentelemetry.exporter.otlp.proto.grpc.trace_exporter",
}
_SECONDS_TO_FLUSH_AT_CLOSE = 1


class Tracer:
    def __init__(self, protocol: str) -> None:
        # The SDK comes with the otel extra, and a process that doesn't trace never imports it.
        from opentelemetry.sdk.resources import SERVICE_NAME, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from opentelemetry.trace import SpanKind, StatusCode
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        if protocol not in _EXPORTERS:
            raise ValueError(f"OTEL_EXPORTER_OTLP_PROTOCOL must be {' or '.join(_EXPORTERS)}")
        resource = Resource.create()
        if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
            resource = resource.merge(Resource({SERVICE_NAME: "oktivo"}))
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        exporter = import_module(_EXPORTERS[protocol]).OTLPSpanExporter()
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("oktivo")
        self._propagator = TraceContextTextMapPropagator()
        self._kind, self._error = SpanKind.SERVER, StatusCode.ERROR

    async def trace(self, run: "Run", work: Awaitable[CallResult]) -> CallResult:
        """Records names, ids and codes only. Any message might quote an argument or a reply."""
        # The name of a tool that doesn't exist is whatever the model wrote.
        name = "unknown" if run.tool.is_absent else run.tool.spec.tool_name
        # A call that was held goes on in its first trace, whoever approves it.
        parent = self._propagator.extract({"traceparent": run.traceparent or CALLER_TRACE.get()})
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": run.call_id,
            "gen_ai.agent.id": run.toolbox.agent_id,
            "oktivo.source": run.call.source,
        }
        span = self._tracer.start_span(f"execute_tool {name}", parent, self._kind, attributes)
        ids = span.get_span_context()
        run.traceparent = f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}"
        error = ""
        try:
            result = await work
            ending = result.ending
            span.set_attributes(
                {
                    "oktivo.log.id": result.log_id,
                    "oktivo.outcome": ending.outcome,
                    "oktivo.attempts": result.attempts,
                    "oktivo.repeated": result.repeated,
                }
            )
            if run.delivery.status:
                span.set_attribute("oktivo.endpoint.status", run.delivery.status)
            if ending.outcome in ("failed", "unknown") and ending.error not in PUT_OFF:
                error = ending.error or ending.outcome
            return result
        except BaseException as raised:
            error = type(raised).__name__
            raise
        finally:
            if error:
                span.set_attribute("error.type", error)
                span.set_status(self._error)
            span.end()

    def close(self) -> None:
        """Sends the last spans. The SDK alone would wait 30 s for a collector that is down."""
        flush = Thread(target=self._provider.shutdown, name="oktivo-spans", daemon=True)
        flush.start()
        flush.join(_SECONDS_TO_FLUSH_AT_CLOSE)


def open_tracer() -> Tracer | None:
    is_off = _read("SDK_DISABLED").lower() == "true" or _read("TRACES_EXPORTER").lower() == "none"
    if is_off or not _read_exporter("ENDPOINT"):
        return None
    # A platform may set these variables for every program on it, so they never stop this one.
    try:
        return Tracer(_read_exporter("PROTOCOL").lower() or "http/protobuf")
    except ImportError:
        logger.warning("Tracing is off: an OTLP endpoint is set, but oktivo[otel] isn't installed")
    except ValueError as error:
        logger.warning("Tracing is off: %s", str(error))
    return None


def _read(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip()


def _read_exporter(name: str) -> str:
    return _read(f"EXPORTER_OTLP_TRACES_{name}") or _read(f"EXPORTER_OTLP_{name}")
