"""Which of an agent's variables are secrets, and who may see those."""

from collections.abc import Sequence

from agents_app.models import Agent
from oktivo.accounts.access import Actor, Scope
from oktivo.core.credential_detection import looks_secret, names_a_credential
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.redaction import MASK
from oktivo.core.request import RequestTemplate
from tools_app.models import Tool
from tools_app.selectors import resolve_tools


def secret_variables(agent: Agent, tools: Sequence[Tool]) -> set[str]:
    """The variables that look like a secret, or that one of these tools treats as one."""
    variables = agent.spec.variables
    treated = {
        placeholder.path[0]
        for tool in tools
        if variables and tool.spec.has_request
        for placeholder in RequestTemplate(tool.spec).sent_as_credentials
        if placeholder.source == "variable"
    }
    treated.update(name for tool in tools for name in tool.spec.sensitive_params)
    return {
        name for name, value in variables.items() if name in treated or _holds_secret(name, value)
    }


def show_variables(actor: Actor, agent: Agent) -> JsonObject:
    """Only those who may change an agent see its secret ones."""
    variables = agent.spec.variables
    if not variables or Scope.AGENTS_WRITE in actor.scopes:
        return variables
    hidden = secret_variables(agent, resolve_tools(agent))
    return {name: MASK if name in hidden else value for name, value in variables.items()}


def _holds_secret(name: str, value: Json) -> bool:
    if isinstance(value, dict):
        return names_a_credential(name) or any(_holds_secret(*each) for each in value.items())
    if isinstance(value, list):
        return any(_holds_secret(name, item) for item in value)
    return looks_secret(name, str(value) if type(value) is int else value)
