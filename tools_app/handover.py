"""Which tools an agent server may be given, to send their requests by itself."""

from oktivo.core.agent import AgentSpec
from tools_app.runtime import CompiledTool


def explain_withheld(tool: CompiledTool, agent: AgentSpec) -> str:
    """Why the tool is safe only when Oktivo runs it, or nothing if it can be handed over."""
    spec = tool.spec
    if spec.hidden:
        return f"{spec.tool_name} is left out, since it is hidden. Only a start or a test runs it"
    agent_rules = [rule for rule in agent.requires if spec.tool_name not in rule.exempt]
    needs = {
        "rules": spec.requires or spec.reply_requires or agent_rules,
        "a limit for each caller": spec.max_calls_per_caller,
        "expressions that need the call's values": tool.shaper.needs_bindings,
        "a background run": spec.answers_early,
        "a read-back": spec.read_back,
        "typed parameters": tool.checker.has_types,
        "filters": any(each.filters for each in tool.placeholders),
        # A refresh token may work only once, so nobody else can be given it.
        "a person's sign-in": tool.auth.needs_person,
    }
    if not (found := [name for name, is_used in needs.items() if is_used]):
        return ""
    return (
        f"{spec.tool_name} is left out, since it has {' and '.join(found)}, which only Oktivo "
        "can apply. Call it through invoke"
    )
