"""A customer, their connections and their first agent, all or nothing."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from agents_app.actions import update_agent
from agents_app.models import Agent
from agents_app.selectors import get_agent
from oktivo.accounts.access import Actor
from oktivo.accounts.actions import create_customer
from oktivo.accounts.audit import action
from oktivo.accounts.models import Customer
from oktivo.connections.actions import create_connection
from oktivo.connections.connect_links import create_link
from oktivo.connections.models import Connection
from oktivo.connections.selectors import find_free_name
from oktivo.connections.targets import check_base_url
from oktivo.core.api_model import without
from oktivo.core.checks import secrets_used_by
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.origins import origin_of
from oktivo.core.spec import ToolSpec
from tools_app.actions.agents import save_agent
from tools_app.versions import list_slot_tools


@dataclass(frozen=True, slots=True)
class NewConnection:
    base_url: str
    # None takes the OAuth app of the copied agent's connection, without its sign-in.
    auth: JsonObject | None


@dataclass(frozen=True, slots=True)
class NewCustomer:
    agent: Agent
    warnings: list[str]
    # The token of a connect link, for each slot whose connection waits for a sign-in.
    link_tokens: dict[str, str]


@dataclass(frozen=True, slots=True)
class SlotNeeds:
    """What an agent's tools ask of a connection in one slot."""

    specs: list[ToolSpec]
    secret_names: set[str]
    # Where every customer's requests go. Empty if each customer has an address of their own.
    common_origins: list[str]


def describe_slot(agent: Agent, slot: str, *, is_for_another_customer: bool) -> SlotNeeds:
    tools = [tool for tool in list_slot_tools(agent) if tool.spec.connection_slot == slot]
    if is_for_another_customer:
        # The customer's own shared tools stay behind.
        tools = [tool for tool in tools if not (tool.is_shared and tool.customer_id)]
    specs = [tool.spec for tool in tools]
    # A host that one customer's member chose never gets another customer's key.
    trusted = [t.spec for t in tools if not (is_for_another_customer and t.is_saved_by_member)]
    bound = agent.bound_connections.get(slot)
    # Where addresses differ, a tool's own may be one customer's, and mustn't get another's key.
    is_common = all(spec.base_url for spec in specs) and not (bound and bound.base_url)
    origins = sorted({origin_of(spec.base_url) for spec in trusted}) if is_common else []
    return SlotNeeds(specs, set[str]().union(*map(secrets_used_by, specs)), origins)


@action
def set_up_customer(
    actor: Actor,
    *,
    name: str,
    source_id: str,
    slots: Mapping[str, NewConnection | str],
    time_zone: str | None = None,
    features: Collection[str] | None = None,
) -> NewCustomer:
    """Each slot gets a new connection, or the id of an organization-wide one.

    The time zone and the features default to those of the copied agent and its customer.
    """
    source = get_agent(actor, source_id)
    features = source.customer.active_features if features is None else features
    customer = create_customer(actor, name=name, features=features)
    bindings, tokens = {}, {}
    for slot, wanted in slots.items():
        if isinstance(wanted, str):
            bindings[slot] = wanted
            continue
        connection = _create_for_slot(actor, customer, source, slot, wanted)
        bindings[slot] = connection.id
        if connection.needs_sign_in:
            tokens[slot] = create_link(actor, connection_id=connection.id)[1]
    copy = {"name": customer.name, "copyOf": source.id, "customerUID": customer.id}
    copy |= {"timeZone": time_zone} if time_zone else {}
    agent, warnings = save_agent(actor, fields={**copy, "connections": bindings})
    return NewCustomer(agent, list(dict.fromkeys(warnings)), tokens)


@action
def bind_new_connection(
    actor: Actor, *, agent_id: str, slot: str, wanted: NewConnection
) -> Connection:
    """Makes a connection for the agent's customer, and puts it in the slot."""
    agent = get_agent(actor, agent_id)
    connection = _create_for_slot(actor, agent.customer, agent, slot, wanted)
    bindings = {**agent.spec.connections, slot: connection.id}
    update_agent(actor, agent_id=agent.id, changes={"connections": bindings})
    return connection


def _create_for_slot(
    actor: Actor, customer: Customer, source: Agent, slot: str, wanted: NewConnection
) -> Connection:
    """A connection that fits the tools which `source` has in that slot."""
    needs = describe_slot(source, slot, is_for_another_customer=customer.id != source.customer_id)
    base_url = wanted.base_url
    if base_url and "://" not in base_url:
        base_url = f"https://{base_url}"
    try:
        if not base_url and not needs.common_origins:
            raise Invalid.about("baseUrl", "Enter the address of the customer's system")
        fields = {
            "name": find_free_name(customer, slot),
            "customerUID": customer.id,
            "baseUrl": base_url,
            "origins": [] if base_url else needs.common_origins,
            "auth": _copy_app(source, slot, base_url) if wanted.auth is None else wanted.auth,
        }
        connection = create_connection(actor, fields=fields)
        if missing := needs.secret_names - connection.secret_names:
            raise Invalid.about("auth.type", f"Its tools need the named secret {min(missing)} too")
    except Invalid as refusal:
        errors = {f"connections.{slot}.{field}": texts for field, texts in refusal.errors.items()}
        raise Invalid(f"{slot}: {refusal.message}", errors) from None
    return connection


def _copy_app(source: Agent, slot: str, base_url: str) -> JsonObject:
    bound = source.bound_connections.get(slot)
    if bound is None or not (auth := bound.open().auth).needs_person:
        raise Invalid(f"Nobody signs in to {source.name}'s connection, so enter a key for this one")
    if not bound.can_lend_app:
        raise Invalid(f"A member set up the app of {bound.label}, so enter this customer's own")
    issuer = origin_of(auth.token_url)
    is_self_hosted = bool(bound.base_url) and origin_of(bound.base_url) == issuer
    if is_self_hosted and check_base_url(base_url) != issuer:
        problem = f"{bound.label} signs in at its own address, so enter this customer's own app"
        raise Invalid.about("baseUrl", problem)
    hints = frozenset({"login_hint"})
    return auth.oauth_app() | {"authorizeParams": without(auth.authorize_params, hints)}
