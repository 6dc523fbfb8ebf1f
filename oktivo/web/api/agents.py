from collections.abc import Sequence
from datetime import datetime

from rest_framework.request import Request
from rest_framework.response import Response

from agents_app.models import Agent
from agents_app.selectors import get_agent, list_agents
from oktivo.accounts.access import Actor, Scope
from oktivo.core.agent import AgentSpec, LocalTool
from oktivo.core.api_model import ReplyModel
from oktivo.core.field_roles import FieldRole, fields_with
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.web.api.base import ApiView, operation
from tools_app.actions.agents import (
    AgentToolFields,
    CopySource,
    describe_local_tool,
    remove_agent,
    save_agent,
)
from tools_app.selectors import agent_warnings, list_linked_ids, list_tools
from tools_app.variables import show_variables


class AgentBody(AgentToolFields, AgentSpec):
    pass


class NewAgentBody(CopySource, AgentBody):
    pass


_GIVING_TOOLS = fields_with(NewAgentBody, FieldRole.GIVES_TOOLS)


class AgentReply(ReplyModel, AgentBody):
    agent_id: str
    org_uid: str
    created_at: datetime
    updated_at: datetime
    warnings: list[str] = []


def present_agents(actor: Actor, agents: Sequence[Agent]) -> list[AgentReply]:
    linked = list_linked_ids(agents)
    local: dict[str | None, list[Json]] = {agent.id: [] for agent in agents}
    tools = list_tools(actor).filter(agent_id__in=linked, kind=LocalTool.KIND)
    for tool in tools.select_related(None).only("agent", "name", "fields").order_by("id"):
        local[tool.agent_id].append(describe_local_tool(tool))
    return [_present(actor, agent, linked[agent.id], local[agent.id]) for agent in agents]


def _present(
    actor: Actor, agent: Agent, linked_ids: Sequence[str], local_tools: Sequence[Json]
) -> AgentReply:
    return AgentReply.model_construct(
        **{**agent.fields, "variables": show_variables(actor, agent)},
        agent_id=agent.id,
        org_uid=agent.organization_id,
        customer_uid=agent.customer_id,
        available_tool_details=tuple(local_tools),
        linked_tool_ids=tuple(linked_ids),
        live_version=agent.live_version,
        created_at=agent.created_at,
        updated_at=agent.updated_at,
    )


def _save(actor: Actor, fields: JsonObject, agent_id: str | None = None) -> AgentReply:
    agent, warnings = save_agent(actor, fields=fields, agent_id=agent_id)
    if agent_id or any(map(fields.get, _GIVING_TOOLS)):
        return _present_one(actor, agent, warnings)
    return _present(actor, agent, (), ()).model_copy(update={"warnings": warnings})


def _present_one(actor: Actor, agent: Agent, more_warnings: Sequence[str] = ()) -> AgentReply:
    warnings = list(dict.fromkeys([*more_warnings, *agent_warnings(agent)]))
    return present_agents(actor, [agent])[0].model_copy(update={"warnings": warnings})


class AgentsView(ApiView):
    @operation("List agents", Scope.AGENTS_READ, reply=AgentReply, is_paged=True)
    def get(self, request: Request) -> Response:
        return self.page(list_agents(self.actor), lambda rows: present_agents(self.actor, rows))

    @operation(
        "Add or copy an agent", Scope.AGENTS_WRITE, body=NewAgentBody, reply=AgentReply, status=201
    )
    def post(self, request: Request) -> Response:
        return self.reply(_save(self.actor, self.fields))


class AgentView(ApiView):
    @operation("Get an agent", Scope.AGENTS_READ, reply=AgentReply)
    def get(self, request: Request, agent_id: str) -> Response:
        return self.reply(_present_one(self.actor, get_agent(self.actor, agent_id)))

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
