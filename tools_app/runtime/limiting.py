"""`maxCallsPerConversation`. Repeats, and calls that were refused before sending, don't count."""

from oktivo.connections.sealing import digest
from oktivo.core.results import CallFailure
from tools_app.runtime.claims import Limit, spend_limits
from tools_app.runtime.run import Run


def limit_for(run: Run) -> Limit | None:
    most = run.tool.spec.max_calls_per_conversation
    if most is None or not run.conversation_key:
        return None
    is_resting = run.runtime.breaker.is_open(run.tool, run.toolbox.customer_id)
    return Limit(digest(run.conversation_key, run.tool.spec.tool_name), most, not is_resting)


async def spend_limit(run: Run) -> None:
    """Raises `CallFailure` once the conversation has had its calls."""
    if limit := limit_for(run):
        is_within = await run.runtime.writer.submit(spend_limits, limit, lock=run.conversation_key)
        if not is_within:
            raise over_limit(run)


def over_limit(run: Run) -> CallFailure:
    most = run.tool.spec.max_calls_per_conversation
    detail = f"This tool may be used {most} time{'s' * (most != 1)} in a conversation, and no more."
    return CallFailure("call_limit_reached", detail)
