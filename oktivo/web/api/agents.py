from collections.abc import Sequence
from datetime import datetime

from rest_framework.request import Request
from rest_framework.response import Response

from agents_app.models import Agent
from agents_app.selectors import get_agent, list_agents
from oktivo.accounts.access import Actor, Scope
from oktivo.core.agent import AgentSpec
from oktivo.core.jsonvalue import JsonObject
from oktivo.web.api.base import ApiView, operation
from tools_app.actions.agents import AgentToolFields, describe_local_tool, remove_agent, save_agent
from tools_app.selectors import list_links, list_tools
from tools_app.variables import show_variables


class AgentBody(AgentToolFields, AgentSpec):
    pass


class AgentReply(AgentBody):
    agent_id: str
    org_uid: str
    created_at: datetime
    updated_at: datetime
    warnings: list[str] = []


def present_agents(actor: Actor, agents: Sequence[Agent]) -> list[JsonObject]:
    shown = {
        agent.id: {
            "agentId": agent.id,
            **agent.fields,
            "variables": show_variables(actor, agent),
            "orgUID": agent.organization_id,
            "customerUID": agent.customer_id,
            "availableToolDetails": [],
            "linkedToolIds": [],
            "liveVersion": agent.live_version,
            "createdAt": agent.created_at,
            "updatedAt": agent.updated_at,
        }
        for agent in agents
    }
    links = list_links(actor).filter(agent_id__in=shown)
    for agent_id, tool_id in links.values_list("agent_id", "tool_id"):
        shown[agent_id]["linkedToolIds"].append(tool_id)
    for tool in list_tools(actor).filter(agent_id__in=shown, kind="local").order_by("id"):
        shown[tool.agent_id or ""]["availableToolDetails"].append(describe_local_tool(tool))
    return list(shown.values())


def _save(actor: Actor, fields: JsonObject, agent_id: str | None = None) -> JsonObject:
    agent, warnings = save_agent(actor, fields=fields, agent_id=agent_id)
    return {**present_agents(actor, [agent])[0], "warnings": warnings}


class AgentsView(ApiView):
    @operation("List agents", Scope.AGENTS_READ, reply=AgentReply, is_paged=True)
    def get(self, request: Request) -> Response:
        return self.page(list_agents(self.actor), lambda rows: present_agents(self.actor, rows))

    @operation("Add an agent", Scope.AGENTS_WRITE, body=AgentBody, reply=AgentReply, status=201)
    def post(self, request: Request) -> Response:
        return self.reply(_save(self.actor, self.fields))


class AgentView(ApiView):
    @operation("Get an agent", Scope.AGENTS_READ, reply=AgentReply)
    def get(self, request: Request, agent_id: str) -> Response:
        return self.reply(present_agents(self.actor, [get_agent(self.actor, agent_id)])[0])

    @operation(
        "Update an agent", Scope.AGENTS_WRITE, body=AgentBody, is_partial=True, reply=AgentReply
    )
    def put(self, request: Request, agent_id: str) -> Response:
        return self.reply(_save(self.actor, self.fields, agent_id))

    patch = put

    @operation("Delete an agent and its inline tools", Scope.AGENTS_WRITE)
    def delete(self, request: Request, agent_id: str) -> Response:
        remove_agent(self.actor, agent_id=agent_id)
        return self.reply(None)
