"""Changes to a connection. None may remove a secret or an origin that a call needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from agents_app.models import Agent, Binding
from agents_app.selectors import live_agents
from oktivo.accounts.access import Actor, system_actor
from oktivo.accounts.audit import action
from oktivo.connections.actions import (
    delete_connection,
    purge_replaced_secrets,
    undo_replacement,
    update_connection,
)
from oktivo.connections.models import UNDO_PERIOD, Connection
from oktivo.connections.selectors import get_changeable
from oktivo.core.checks import secrets_used_by
from oktivo.core.errors import Conflict
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.kinds import kinds_where
from oktivo.core.origins import origin_of, split_url
from oktivo.core.spec import ToolSpec
from tools_app.models import Revision, Tool, Version
from tools_app.validation import address_of
from tools_app.versions import list_pinned_users, list_published_users, list_slot_tools


@dataclass(frozen=True, slots=True)
class _Need:
    """What one tool, server, model or pinned version needs of a connection."""

    name: str
    customer_id: str | None
    origin: str
    secrets: frozenset[str] = frozenset()
    needs_base_url: bool = False


@action
def change_connection(actor: Actor, *, connection_id: str, changes: JsonObject) -> Connection:
    with _keeping_needs(get_changeable(actor, connection_id)):
        return update_connection(actor, connection_id=connection_id, changes=changes)


@action
def restore_secret(actor: Actor, *, connection_id: str) -> Connection:
    with _keeping_needs(get_changeable(actor, connection_id)):
        return undo_replacement(actor, connection_id=connection_id)


@action
def remove_connection(actor: Actor, *, connection_id: str) -> None:
    if needs := _list_needs(get_changeable(actor, connection_id)):
        raise Conflict(f"This connection is used by {_names(needs)}")
    delete_connection(actor, connection_id=connection_id)


def purge_unused_secrets() -> None:
    """Erases the secrets that no call can send, once it is too late to undo their removal."""
    purge_replaced_secrets()
    from_servers = kinds_where(lambda kind: kind.is_from_server)
    restorable = Tool.unscoped.filter(agent__deleted_at=None)
    restorable = restorable.exclude(kind__in=from_servers, mcp_server=None)
    attached = restorable.exclude(connection=None).values("connection_id")
    left = Connection.unscoped.filter(is_private=True, mcp_servers=None).exclude(id__in=attached)
    for organization_id in set(left.values_list("organization_id", flat=True)):
        own = left.filter(organization_id=organization_id)
        if _find_unused(organization_id, own):
            _erase_unused(system_actor(organization_id, "Oktivo"), own)


@action
def _erase_unused(actor: Actor, left: QuerySet[Connection]) -> None:
    """Checks again under the lock, since a restore may have reused a secret meanwhile."""
    Connection.unscoped.filter(id__in=_find_unused(actor.organization_id, left)).delete()


def _find_unused(organization_id: str, left: QuerySet[Connection]) -> set[str]:
    ids = set(left.values_list("id", flat=True))
    recent = Revision.unscoped.filter(
        tool=OuterRef("tool"),
        number=OuterRef("number") + 1,
        created_at__gt=timezone.now() - UNDO_PERIOD,
    )
    just_left = Revision.unscoped.filter(Exists(recent), connection_id__in=ids)
    versions = Version.unscoped.filter(agent__in=_agents_of(organization_id))
    published = {each.tool.connection_id for each in list_published_users(versions, ids)}
    return ids - published - set(just_left.values_list("connection_id", flat=True))


@contextmanager
def _keeping_needs(before: Connection) -> Iterator[None]:
    """Wraps a change, and refuses it if it breaks a need that was met before."""
    needs = _list_needs(before)
    yield
    after = Connection.unscoped.get(id=before.id)
    others = [need for need in needs if need.customer_id != after.customer_id]
    if others and after.customer_id not in (None, before.customer_id):
        raise Conflict(f"This connection is used beyond that customer, by {_names(others)}")
    for origin in sorted({*before.origins} - {*after.origins}):
        if users := [need for need in needs if need.origin == origin]:
            raise Conflict.about("origins", f"{origin} is still needed by {_names(users)}")
    users = [need for need in needs if need.needs_base_url]
    if users and not after.base_url:
        raise Conflict.about("baseUrl", f"The base URL is still needed by {_names(users)}")
    for name in sorted(before.secret_names - after.secret_names):
        if users := [need for need in needs if name in need.secrets]:
            raise Conflict.about("auth.secrets", f"{name} is still needed by {_names(users)}")


def _list_needs(connection: Connection) -> list[_Need]:
    agents = _agents_of(connection.organization_id)
    tools = connection.tools.filter(deleted_at=None)
    needs = [_need_of(tool.name, tool.customer_id, tool.spec) for tool in tools]
    for server in connection.mcp_servers.all():
        address = {"toolName": "server", "toolDescription": "Its address", **address_of(server)}
        needs.append(_need_of(server.name, server.customer_id, ToolSpec.parse(address)))
    for agent in agents.filter(model_connection=connection):
        origin = origin_of(agent.spec.model.url) if agent.spec.model else ""
        needs.append(_Need(agent.name, agent.customer_id, origin))
    for pinned in list_pinned_users(agents, [connection.id]):
        needs.append(_need_of(pinned.label, pinned.customer_id, pinned.tool.spec))
    for binding in connection.bindings.select_related("agent__customer__organization"):
        needs += _needs_of_binding(binding, connection)
    return needs


def _needs_of_binding(binding: Binding, connection: Connection) -> Iterator[_Need]:
    name, customer_id = str(binding), binding.customer_id
    yield _Need(name, customer_id, "")
    for tool in list_slot_tools(binding.agent):
        if tool.spec.connection_slot == binding.slot:
            need = _need_of(name, customer_id, tool.spec)
            if connection.base_url:
                has_fallback = need.origin in connection.origins
                need = replace(need, origin="", needs_base_url=not has_fallback)
            yield need


def _need_of(name: str, customer_id: str | None, spec: ToolSpec) -> _Need:
    origin = split_url(spec.base_url)[0] if spec.base_url else ""
    return _Need(name, customer_id, origin, secrets_used_by(spec))


def _agents_of(organization_id: str) -> QuerySet[Agent]:
    return live_agents().filter(organization_id=organization_id)


def _names(needs: list[_Need]) -> str:
    return ", ".join(sorted({need.name for need in needs}))
