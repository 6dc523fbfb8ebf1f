"""Finds the tools and callback URLs that a customer's member or key saved last."""

from typing import Any

from django.db import migrations


def note_what_members_saved(apps: Any, schema_editor: Any) -> None:
    def rows(app: str, model: str) -> Any:
        return apps.get_model(app, model)._default_manager.using(schema_editor.connection.alias)

    members = {
        actor_id
        for model in ("User", "ApiKey")
        for actor_id in rows("accounts", model).exclude(customer=None).values_list("id", flat=True)
    }
    audit = rows("accounts", "AuditEntry").order_by("id")
    _note_tools(rows("tools_app", "Tool"), rows("tools_app", "Revision"), audit, members)
    _note_callbacks(rows("agents_app", "Agent"), audit, members)


def _note_tools(tools: Any, revisions: Any, audit: Any, members: set[str]) -> None:
    saves = audit.filter(action__in=["tool.created", "tool.updated", "tool.restored"])
    by_members = {
        (tool_id, details.get("revision"))
        for tool_id, details, actor_id in saves.values_list("subject_id", "details", "actor_id")
        if actor_id in members
    }
    # The shared copy of an inline tool is still the work of whoever saved that.
    copies = dict(audit.filter(action="tool.migrated").values_list("subject_id", "details"))
    # By tool id, as of the revision that was read last. Inline tools come before their copies.
    latest: dict[str, bool] = {}
    noted, inline = [], set[tuple[str, str]]()
    for revision in revisions.select_related("tool").order_by("tool_id", "number").iterator():
        tool_id, name = revision.tool_id, revision.fields.get("toolName")
        is_switch = (revision.event, revision.changed) == ("updated", ["isActive"])
        if revision.number == 1 and tool_id in copies:
            latest[tool_id] = any((each, name) in inline for each in copies[tool_id]["agentIds"])
        elif revision.event != "deleted" and not is_switch:
            # Only a member's save is unapproved, whatever role its author has today.
            is_members = not revision.is_approved or (tool_id, revision.number) in by_members
            latest[tool_id] = is_members and revision.customer_id is not None
        if latest.get(tool_id):
            noted.append(revision.id)
            inline.add((revision.tool.agent_id, name))
    for revision_id in noted:
        revisions.filter(id=revision_id).update(is_saved_by_member=True)
    for tool_id, is_members in latest.items():
        if is_members:
            tools.filter(id=tool_id).update(is_saved_by_member=True)


def _note_callbacks(agents: Any, audit: Any, members: set[str]) -> None:
    saves = audit.filter(action__in=["agent.created", "agent.updated"])
    setters = {
        agent_id: actor_id
        for agent_id, details, actor_id in saves.values_list("subject_id", "details", "actor_id")
        if "toolCallbackUrl" in details.get("changed", ())
    }
    for agent_id, actor_id in setters.items():
        if actor_id in members:
            agents.filter(id=agent_id).update(is_callback_set_by_member=True)


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0001_initial"),
        ("agents_app", "0002_customer_access"),
        ("tools_app", "0002_customer_access"),
    ]

    operations = [migrations.RunPython(note_what_members_saved, migrations.RunPython.noop)]
