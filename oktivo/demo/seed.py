"""Makes the sample organization, through the same actions as the pages and the API."""

import logging
from dataclasses import dataclass, field

from django.db import transaction

from agents_app.actions import create_agent
from agents_app.selectors import list_agents
from oktivo.accounts.access import Actor, Scope, system_actor
from oktivo.accounts.actions import create_key, create_organization, reset_password
from oktivo.accounts.authentication import actor_for
from oktivo.accounts.models import User
from oktivo.connections.actions import create_connection, update_connection
from oktivo.connections.selectors import list_connections
from oktivo.core.errors import Refusal
from oktivo.core.jsonvalue import JsonObject
from oktivo.demo.clinic import KEY_HEADER
from oktivo.demo.definitions import AGENT, TOOLS
from tools_app.actions.tools import create_tool, update_tool
from tools_app.selectors import list_tools

logger = logging.getLogger(__name__)

EMAIL = "demo@oktivo.example"


@dataclass(frozen=True, slots=True)
class Credentials:
    agent_id: str
    password: str = field(repr=False)
    key: str = field(repr=False)


@transaction.atomic
def seed(origin: str, clinic_key: str) -> Credentials:
    made = create_organization(name="Sample Clinic", email=EMAIL, superadmin=True)
    actor = actor_for(made.admin)
    fields = {"name": "Sample clinic API", **_connection_fields(origin, clinic_key)}
    connection = create_connection(actor, fields=fields)
    agent = create_agent(actor, fields=AGENT)
    for tool in TOOLS:
        fields = {**tool, "strict": True, "baseUrl": origin, "connectionId": connection.id}
        create_tool(actor, fields=fields, agent_ids=[agent.id])
    return _grant(actor, made.password)


def renew_credentials(admin: User) -> Credentials:
    return _grant(actor_for(admin), reset_password(admin))


@transaction.atomic
def follow_clinic(admin: User, *, old: str, new: str, clinic_key: str) -> None:
    """Points what used the clinic's old origin at its new one, the user's own tools included."""
    actor = system_actor(admin.organization_id, "Demo")
    for connection in list_connections(actor):
        if connection.origins == [old]:
            update_connection(
                actor, connection_id=connection.id, changes=_connection_fields(new, clinic_key)
            )
    for tool in list_tools(actor):
        url = tool.spec.base_url
        if f"{url}/".startswith(f"{old}/"):
            try:
                update_tool(actor, tool_id=tool.id, changes={"baseUrl": url.replace(old, new, 1)})
            except Refusal as refusal:
                logger.warning("Point %s at %s yourself: %s", tool.name, new, refusal.message)


def _connection_fields(origin: str, clinic_key: str) -> JsonObject:
    auth = {"type": "api_key", "token": clinic_key, "headerName": KEY_HEADER}
    return {"origins": [origin], "auth": auth}


def _grant(actor: Actor, password: str) -> Credentials:
    _, key = create_key(actor, name="Demo key", scopes=Scope)
    return Credentials(list_agents(actor).earliest("id").id, password, key)
