"""Publishing an agent, and choosing the version that its calls run."""

from django.utils import timezone

from agents_app.models import Agent
from agents_app.selectors import get_agent
from oktivo.accounts.access import Actor, Scope
from oktivo.accounts.audit import action, record
from oktivo.core.errors import Invalid
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import JsonObject
from tools_app.models import Version
from tools_app.selectors import resolve_tools
from tools_app.versions import current_revisions, freeze_agent, list_publish_warnings


@action
def publish_version(actor: Actor, *, agent_id: str) -> Version:
    """Snapshots the live agent, whichever version is pinned. The pin stays where it is."""
    actor.require(Scope.AGENTS_WRITE)
    agent = get_agent(actor, agent_id)
    tools = resolve_tools(agent)
    version = Version.unscoped.create(
        id=new_id("ver"),
        agent=agent,
        number=agent.versions.count() + 1,
        actor_label=actor.label,
        is_published_by_member=bool(actor.customer_id),
        fields=freeze_agent(agent, tools),
        tool_count=len(tools),
        warnings=list_publish_warnings(agent, tools),
    )
    version.revisions.add(*current_revisions(tools).only("id"))
    _record(actor, "agent.published", agent, {"version": version.number})
    return version


@action
def pin_version(actor: Actor, *, agent_id: str, version: int | None) -> Agent:
    """Rolls an agent forward or back. With None it runs live again."""
    actor.require(Scope.AGENTS_WRITE)
    agent = get_agent(actor, agent_id)
    if version == agent.live_version:
        return agent
    if version is not None and not agent.versions.filter(number=version).exists():
        raise Invalid.about("liveVersion", "This agent has no such version")
    moved: JsonObject = {"version": version, "versionBefore": agent.live_version}
    agent.live_version, agent.updated_at = version, timezone.now()
    agent.save(update_fields=["live_version", "updated_at"])
    _record(actor, "agent.unpinned" if version is None else "agent.pinned", agent, moved)
    return agent


def _record(actor: Actor, event: str, agent: Agent, details: JsonObject) -> None:
    record(actor, event, agent.id, agent.name, customer_id=agent.customer_id, **details)
