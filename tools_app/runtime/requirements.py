"""Judges a prepared call by its agent's `requires`, and then by its tool's."""

from oktivo.core.results import RuleNotMet
from oktivo.core.transfers import TRANSFER_TOOL
from tools_app.runtime.run import START, Run


def judge_requires(run: Run) -> RuleNotMet | None:
    """The failure for the first rule that isn't met. None too if the call has no values yet."""
    agent_rules, own_rules = run.toolbox.rules, run.tool.rules
    if not (agent_rules or own_rules) or run.call.is_test or not run.prepared.values:
        return None
    name, bindings = run.tool.spec.tool_name, run.prepared.bindings
    # A caller who can't be verified must still reach a person. A start comes before any check.
    is_exempt = name == TRANSFER_TOOL or run.call.source == START
    unmet = None if is_exempt else agent_rules.judge(bindings, tool_name=name)
    return unmet or own_rules.judge(bindings)


def note_what_a_test_skips(run: Run) -> None:
    if run.toolbox.rules or run.tool.rules:
        run.notes.append("A test skips the rules that a real call requires")
    if run.tool.spec.max_calls_per_caller:
        run.notes.append("A test skips the limit for each caller")
