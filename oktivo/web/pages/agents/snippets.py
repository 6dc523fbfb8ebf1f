"""Code to paste into each agent stack, which works as it stands for one agent and key."""

import shlex
from typing import NamedTuple

from django.template.loader import render_to_string

from oktivo.core.formats import PLATFORMS
from oktivo.core.formats.platforms import KEY_PLACEHOLDER
from oktivo.core.jsonvalue import JsonObject, json_text
from oktivo.web.operations import API_ROOT


class Snippet(NamedTuple):
    slug: str
    label: str
    # As Pygments names it.
    language: str
    code: str


# By the name of each one's file in templates/snippets: its label and its language.
_STACKS = {
    "livekit": ("LiveKit", "python"),
    "pipecat": ("Pipecat", "python"),
    **{name: (platform.label, "python") for name, platform in PLATFORMS.items()},
    "openai": ("OpenAI", "python"),
    "anthropic": ("Anthropic", "python"),
    "gemini": ("Gemini", "python"),
    "mcp": ("MCP", "json"),
    "curl": ("curl", "bash"),
    "python": ("Python", "python"),
    "typescript": ("TypeScript", "typescript"),
}


def list_snippets(
    agent_id: str,
    base_url: str,
    key: str = KEY_PLACEHOLDER,
    *,
    tool_name: str = "lookup_order",
    arguments: JsonObject | None = None,
    caller: JsonObject | None = None,
) -> list[Snippet]:
    """`tool_name` and `arguments` are for the snippets that call one tool themselves.

    With an empty name they call none. `caller` is the `user` and `variables` that calls must send.
    """
    caller = caller or {}
    base_url = base_url.rstrip("/")
    agent_url = f"{base_url}{API_ROOT}/agents/{agent_id}"
    texts = {
        "base_url": base_url,
        "agent_id": agent_id,
        "key": key,
        "tool_name": tool_name,
        "agent_url": agent_url,
        "mcp_url": f"{agent_url}/mcp",
        "bearer": f"Bearer {key}",
        "authorization": f"Authorization: Bearer {key}",
        "invocation": json_text({"toolName": tool_name, "arguments": arguments or {}, **caller}),
    }
    # Each value arrives quoted for its language. A JSON string is valid in Python and TypeScript.
    context = {
        "sh": {name: shlex.quote(text) for name, text in texts.items()},
        "py": {name: json_text(text) for name, text in texts.items()},
        "has_tool": bool(tool_name),
        "caller": json_text(caller) if caller else "",
        "json_arguments": json_text(arguments or {}),
        "py_arguments": repr(arguments or {}),
    }
    return [
        Snippet(slug, label, language, _render(slug, context))
        for slug, (label, language) in _STACKS.items()
    ]


def _render(slug: str, context: JsonObject) -> str:
    return render_to_string(f"snippets/{slug}.txt", context).strip() + "\n"
