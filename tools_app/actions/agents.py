"""An agent together with its tools, as the API has it: saved in one transaction."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from agents_app.actions import create_agent, delete_agent, update_agent
from agents_app.models import Agent
from agents_app.selectors import get_agent
from oktivo.accounts.access import Actor
from oktivo.accounts.audit import action
from oktivo.core.agent import LocalTool
from oktivo.core.api_model import ApiModel, Name, json_names, without
from oktivo.core.checks import parse_tool
from oktivo.core.errors import Invalid
from oktivo.core.field_roles import FieldRole
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.limits import MAX_TOOLS_PER_AGENT
from tools_app.actions.agent_copies import copy_agent
from tools_app.actions.links import check_room, pass_on_links, set_links
from tools_app.actions.tools import retire, save_new_tools, save_plan
from tools_app.actions.versions import pin_version
from tools_app.bindings import slot_warnings
from tools_app.models import Tool
from tools_app.selectors import require_tools, tools_of
from tools_app.validation import ToolPlan, plan_tool, require_changeable
from tools_app.versions import list_pin_warnings, list_slot_tools

_READ_ONLY = frozenset({"agentId", "orgUID", "createdAt", "updatedAt", "warnings"})


class AgentToolFields(ApiModel):
    customer_uid: Name | None = None
    linked_tool_ids: Annotated[tuple[Name, ...] | None, FieldRole.GIVES_TOOLS] = Field(
        default=None, max_length=MAX_TOOLS_PER_AGENT
    )
    available_tool_details: Annotated[tuple[LocalTool, ...] | None, FieldRole.GIVES_TOOLS] = Field(
        default=None, max_length=MAX_TOOLS_PER_AGENT
    )
    live_version: int | None = Field(default=None, strict=True, ge=1, le=1_000_000)


class CopySource(ApiModel):
    copy_of: Annotated[Name | None, FieldRole.GIVES_TOOLS] = Field(
        default=None, description="The id of an agent to copy"
    )


_TOOLSET = frozenset(json_names(AgentToolFields))


@action
def save_agent(
    actor: Actor, *, fields: JsonObject, agent_id: str | None = None
) -> tuple[Agent, list[str]]:
    """Creates an agent, or updates one in part. Returns it with any warnings."""
    toolset = AgentToolFields.parse({name: fields[name] for name in _TOOLSET & fields.keys()})
    own = without(fields, _READ_ONLY | _TOOLSET)
    warnings: list[str] = []
    if agent_id:
        agent = update_agent(actor, agent_id=agent_id, changes=own)
        if toolset.customer_uid not in (None, agent.customer_id):
            raise Invalid.about("customerUID", "An agent can't be moved to another customer")
    elif source_id := CopySource.parse({"copyOf": own.pop("copyOf", None)}).copy_of:
        agent, warnings = copy_agent(
            actor, source_id=source_id, changes=own, customer_id=toolset.customer_uid
        )
    else:
        agent = create_agent(actor, fields=own, customer_id=toolset.customer_uid)
    if "liveVersion" in fields:
        agent = pin_version(actor, agent_id=agent.id, version=toolset.live_version)
        warnings += list_pin_warnings(agent)
    if toolset.available_tool_details is not None:
        _set_local_tools(actor, agent, toolset.available_tool_details)
    if toolset.linked_tool_ids is not None:
        warnings += set_links(actor, agent_id=agent.id, tool_ids=toolset.linked_tool_ids)
    if fields.keys() & {"connections", "copyOf"}:
        warnings += [each for tool in list_slot_tools(agent) for each in slot_warnings(tool, agent)]
    if "onStart" in fields:
        warnings += _check_on_start(agent)
    return agent, list(dict.fromkeys(warnings))


def _check_on_start(agent: Agent) -> list[str]:
    """Refuses a tool that can't run at a start. One that is missing may yet be added."""
    named = tools_of(agent).filter(name__in=agent.spec.on_start, is_active=True)
    # An inline tool hides a shared one of its name.
    tools = {tool.name: tool for tool in sorted(named, key=lambda tool: not tool.is_shared)}
    for name, tool in tools.items():
        if obstacle := tool.spec.start_obstacle:
            raise Invalid.about("onStart", f"{name} can't run at the start, since {obstacle}")
    missing = [name for name in agent.spec.on_start if name not in tools]
    return [
        f"onStart names {name}, and the agent has no such tool that is active" for name in missing
    ]


@action
def remove_agent(actor: Actor, *, agent_id: str) -> None:
    agent = get_agent(actor, agent_id)
    delete_agent(actor, agent_id=agent_id)
    links = list(agent.links.select_related("tool"))
    agent.links.all().delete()
    pass_on_links(links)
    retire(actor, list(agent.inline_tools.filter(deleted_at=None)))


def describe_local_tool(tool: Tool) -> JsonObject:
    return {
        "name": tool.name,
        "description": tool.fields["toolDescription"],
        "parameters": tool.fields["parameterSchema"],
    }


def _set_local_tools(actor: Actor, agent: Agent, details: tuple[LocalTool, ...]) -> None:
    local = agent.inline_tools.filter(kind=LocalTool.KIND, deleted_at=None)
    stored = {tool.name: tool for tool in local}
    plans: list[ToolPlan] = []
    for index, detail in enumerate(details):
        tool, fields = stored.pop(detail.name, None), detail.to_tool_fields()
        try:
            if tool is None and plans:
                # The first plan passed the agent's checks, which are the same for the rest.
                plans.append(replace(plans[0], spec=parse_tool(fields)))
            elif tool is None:
                plans.append(plan_tool(actor, {**fields, "agentId": agent.id}))
            elif describe_local_tool(tool) != detail.to_json():
                save_plan(actor, tool, plan_tool(actor, fields, tool), "updated")
        except Invalid as error:
            raise Invalid.about(f"availableToolDetails.{index}", error.message) from None
    save_new_tools(actor, plans)
    if dropped := list(stored.values()):
        require_changeable(actor, dropped[0])
        require_tools(agent)
        retire(actor, dropped)
    check_room(agent)
