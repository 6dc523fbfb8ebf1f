"""Which tools an agent server may be given, to send their requests by itself."""

from oktivo.core.agent import AgentSpec
from tools_app.runtime import CompiledTool


def refuse_handover(tool: CompiledTool, agent: AgentSpec) -> str:
    """Why the tool is safe only when Oktivo runs it, or nothing if it can be handed over."""
    spec = tool.spec
    needs = {
        "a read-back": spec.read_back,
        "typed parameters": tool.checker.has_types,
        "filters": any(each.filters for each in tool.placeholders),
    }
    if not (found := [name for name, is_used in needs.items() if is_used]):
        return ""
    return (
        f"{spec.tool_name} is left out, since it has {' and '.join(found)}, which only Oktivo "
        "applies. Call it through invoke"
    )
