"""The call path. Start at `invoke`. Code outside this package imports only from here."""

from tools_app.runtime.approvals import decide, send_again
from tools_app.runtime.batches import invoke_batch
from tools_app.runtime.capacity import owners_of, waiters_of
from tools_app.runtime.claims import (
    EXPIRED,
    expire_holds_among,
    live_claims,
    only_writes,
    settled,
    update_repeats,
)
from tools_app.runtime.erase import (
    ERASURE_LIFETIME,
    caller_mark,
    erase_calls,
    erase_conversations,
    mark_erased,
)
from tools_app.runtime.idempotency import wait_for_result
from tools_app.runtime.invocation import find_bindings, invoke
from tools_app.runtime.limits import caller_limit_key
from tools_app.runtime.log_entry import shown_result
from tools_app.runtime.process import Runtime, flush_spans, open_runtime, run_sync
from tools_app.runtime.run import Call
from tools_app.runtime.send import HANDED_BACK
from tools_app.runtime.starts import Start, start_conversation, store_context
from tools_app.runtime.stored_calls import describe_hold
from tools_app.runtime.tool_test import Trial, TrialReply, resolve_test_owner, send_tool_test
from tools_app.runtime.toolbox import (
    CompiledTool,
    Toolbox,
    compile_tool,
    signs_as_customer,
    transfer_tool,
)
from tools_app.runtime.tracing import CALLER_TRACE

__all__ = [
    "CALLER_TRACE",
    "ERASURE_LIFETIME",
    "EXPIRED",
    "HANDED_BACK",
    "Call",
    "CompiledTool",
    "Runtime",
    "Start",
    "Toolbox",
    "Trial",
    "TrialReply",
    "caller_limit_key",
    "caller_mark",
    "compile_tool",
    "decide",
    "describe_hold",
    "erase_calls",
    "erase_conversations",
    "expire_holds_among",
    "find_bindings",
    "flush_spans",
    "invoke",
    "invoke_batch",
    "live_claims",
    "mark_erased",
    "only_writes",
    "open_runtime",
    "owners_of",
    "resolve_test_owner",
    "run_sync",
    "send_again",
    "send_tool_test",
    "settled",
    "shown_result",
    "signs_as_customer",
    "start_conversation",
    "store_context",
    "transfer_tool",
    "update_repeats",
    "wait_for_result",
    "waiters_of",
]
