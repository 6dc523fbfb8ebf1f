"""Runs a prepared call, in the way that its kind asks for."""

import logging

from oktivo.core.http import PreparedRequest
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.request import FixedParams
from oktivo.core.results import CallFailure, Ending
from oktivo.core.truncation import cut_result
from tools_app.runtime.attempts import send_with_retries
from tools_app.runtime.prepare import masked_values
from tools_app.runtime.run import Run

logger = logging.getLogger(__name__)

HANDED_BACK = "handedBack"

_MOCK_SENTENCE = "This is a mock result. A real endpoint must be connected before this tool works."


async def execute(run: Run) -> Ending:
    try:
        result = await _send(run, run.request) if run.request else _answer_here(run)
    except CallFailure as failure:
        return run.fail(failure)
    except Exception:
        logger.exception("Call %s failed inside Oktivo", run.log_id)
        return run.fail(CallFailure("internal_error", "Oktivo failed while running this call"))
    return Ending("succeeded", result)


async def _send(run: Run, request: PreparedRequest) -> Json:
    breaker, customer_id = run.runtime.breaker, run.toolbox.customer_id
    try:
        if not run.call.is_test:
            breaker.admit(run.tool, customer_id)
        result = await send_with_retries(run, request)
    except CallFailure as failure:
        run.is_endpoint_at_fault = failure.code != "blocked_url" and (
            run.may_have_landed or not failure.is_refusal
        )
        if run.attempts and not run.call.is_test:
            breaker.note(run.tool, customer_id, failure)
        raise
    breaker.note(run.tool, customer_id, None)
    return result


def _answer_here(run: Run) -> Json:
    tool = run.tool
    if tool.built_in:
        return tool.built_in(run.values["argument"])
    if tool.spec.mock:
        return cut_result(_mock(run))
    if run.call.hands_back:
        return {HANDED_BACK: _inputs(run)}
    detail = "A local tool runs only through chat, or at the agent's toolCallbackUrl"
    raise CallFailure("channel_not_supported", detail)


def _inputs(run: Run) -> JsonObject:
    """The arguments over the fixed parameters, with no secret among them."""
    masked = masked_values(run.tool, run.values)
    user = {**run.user, **{name: masked["user"][name] for name in ("auth_token", "creds")}}
    values = FixedParams(run.tool.spec).add_to(
        {**run.values, "secrets": masked["secrets"], "user": user}
    )
    return {**values["fixed"], **values["argument"]}


def _mock(run: Run) -> JsonObject:
    spec = run.tool.spec
    response = spec.mock_response
    run.to_save = run.tool.shaper.pick_saved(response)
    defaults = {name: p["default"] for name, p in spec.parameters.items() if "default" in p}
    return {
        "success": True,
        "mock": True,
        "result": _MOCK_SENTENCE if response is None else response,
        "params": {**defaults, **_inputs(run)},
        "user": {name: run.user.get(name) for name in ("id", "name", "role")},
    }
