"""Fills a tool's connection slot with the connection that the calling agent has bound to it."""

from agents_app.models import Agent
from oktivo.accounts.access import Actor
from oktivo.connections.models import Connection
from oktivo.core.checks import secrets_used_by
from oktivo.core.errors import Conflict
from oktivo.core.origins import origin_of
from oktivo.core.spec import ToolSpec
from tools_app.models import Tool


def fill_slot(spec: ToolSpec, agent: Agent, *, is_approved: bool) -> tuple[ToolSpec, Connection]:
    """The tool as this agent sends it, and its connection. Raises `Conflict` with the reason."""
    slot = spec.connection_slot or ""
    connection = agent.bound_connections.get(slot)
    if connection is None or not connection.serves(agent.customer_id):
        raise Conflict(f"{agent.name} has no connection in the slot {slot}")
    # An organization-wide connection's name may tell of another customer, so none is named.
    subject = f"The connection in {agent.name}'s slot {slot}"
    if not (connection.customer_id or is_approved):
        raise Conflict(
            f"{subject} is the whole organization's, so an admin must approve this tool's request"
        )
    base_url = connection.base_url or spec.base_url
    if not base_url:
        raise Conflict(f"{subject} has no base URL, and neither has the tool")
    if not connection.reaches(origin := origin_of(base_url)):
        raise Conflict(f"{subject} has no base URL, and wasn't saved for {origin}")
    if missing := secrets_used_by(spec) - connection.secret_names:
        raise Conflict(f"{subject} lacks the named secret {min(missing)}")
    return spec.model_copy(update={"base_url": base_url}), connection


def explain_unfilled(tool: Tool, agent: Agent) -> str:
    """Why this agent's calls of the tool would fail for want of a connection, if they would."""
    if tool.spec.uses_slot:
        try:
            fill_slot(tool.spec, agent, is_approved=tool.is_approved)
        except Conflict as refusal:
            return refusal.message
    return ""


def slot_warnings(tool: Tool, agent: Agent) -> list[str]:
    problem = explain_unfilled(tool, agent)
    return [f"Calls to {tool.name} will fail. {problem}"] if problem else []


def name_bound(actor: Actor, connection: Connection) -> tuple[str, str]:
    """Its name and address, as far as the actor may know them."""
    if actor.customer_id and not connection.customer_id:
        return "The organization's", "chosen by an admin"
    owner = "" if connection.customer_id else ", the organization's"
    return connection.name + owner, connection.base_url or ", ".join(connection.origins)
