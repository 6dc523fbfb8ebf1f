"""Fills an empty install with a large organization, for timing pages and routes.

    OKTIVO_DATA_DIR=/tmp/large python -m benchmarks.seed --logs 1000000

It prints, as JSON, who can sign in and the ids worth asking for. Traffic is skewed as real traffic
is: a few agents and tools get most of it, and the last customer gets almost none.
"""

# ruff: noqa: E402 (models can be imported only once Django is set up)

import argparse
import itertools
import os
import random
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "oktivo.settings")
django.setup()

from django.db import connection, transaction

from agents_app.actions import create_agent
from agents_app.models import Agent
from logs_app.callers import digest_caller
from logs_app.details import pack_detail
from logs_app.models import CallLog
from logs_app.rollups import roll_up
from oktivo.accounts.access import Actor, Feature, Scope
from oktivo.accounts.actions import create_customer, create_key, create_organization
from oktivo.accounts.authentication import actor_for
from oktivo.accounts.models import AuditEntry, Customer, User
from oktivo.connections.actions import create_connection
from oktivo.core.caller import Caller
from oktivo.core.ids import first_id_at, new_id
from oktivo.core.jsonvalue import JsonObject, json_text
from oktivo.ops.startup import prepare_database
from tools_app.actions.revisions import next_revision
from tools_app.actions.tools import create_tool
from tools_app.models import Link, Revision, Tool

_CUSTOMERS = 50
_SHARED_PART = 0.2
_LINKS_PER_AGENT = 4
_CALLS_PER_CONVERSATION = 4
_CALLS_PER_EDIT = 20
_SPAN = timedelta(days=29)
_HOST = "https://api.example.com"
_VERBS = ("find", "book", "cancel", "check", "update", "list", "send", "quote")
_NOUNS = ("order", "visit", "table", "invoice", "parcel", "patient", "room", "refund", "ticket")
# Outcome, error and status, with how many calls in a thousand end so.
_ENDINGS = {
    ("succeeded", "", 200): 950,
    ("failed", "http_status_error", 404): 20,
    ("failed", "http_status_error", 503): 12,
    ("failed", "invalid_arguments", None): 10,
    ("failed", "timeout", None): 7,
    ("unknown", "timeout", None): 1,
}


def seed(logs: int, tools: int, agents: int) -> JsonObject:
    prepare_database()
    # Lifts PostgreSQL's time limits, as for a migration.
    connection.prepare_database()
    made = create_organization(name="Large", email="admin@example.com", superadmin=True)
    actor = actor_for(made.admin)
    with transaction.atomic():
        customers = [made.customer] + [
            create_customer(actor, name=f"Customer {n}", features=list(Feature))
            for n in range(1, min(_CUSTOMERS, agents))
        ]
        small = customers[-1]
        member = User.unscoped.create(
            id=new_id("usr"),
            organization=made.organization,
            email="member@example.com",
            password=made.admin.password,
            role="editor",
            customer=small,
        )
        toolboxes = _add_tools(actor, _add_agents(actor, customers, agents), tools)
        _add_audit(actor, toolboxes, logs // _CALLS_PER_EDIT)
        _insert_logs(_make_logs(toolboxes, logs))
    if connection.vendor == "postgresql":
        # As autovacuum soon would.
        connection.cursor().execute("VACUUM ANALYZE")
    roll_up()
    (busiest, its_tools), (quietest, _) = toolboxes[0], toolboxes[-1]
    return {
        "email": made.admin.email,
        "memberEmail": member.email,
        "password": made.password,
        "apiKey": create_key(actor, name="Admin", scopes=Scope)[1],
        "memberApiKey": create_key(actor, name="Member", scopes=Scope, customer_id=small.id)[1],
        "agentId": busiest.id,
        "memberAgentId": quietest.id,
        "sharedToolId": its_tools[0].id,
        "inlineToolId": its_tools[-1].id,
    }


def _add_agents(actor: Actor, customers: Sequence[Customer], count: int) -> list[Agent]:
    """Each has its customer's own connection in the slot `pms`."""
    owners = [*itertools.islice(itertools.cycle(customers[:-1]), count - 1), customers[-1]]
    pms = {"name": "PMS", "baseUrl": _HOST, "auth": {"type": "bearer", "token": "a-seeded-token"}}
    slots = {
        each: {"pms": create_connection(actor, fields={**pms, "customerUID": each.id}).id}
        for each in customers
    }
    return [
        create_agent(
            actor,
            fields={"name": f"Front desk {n}", "connections": slots[customer]},
            customer_id=customer.id,
        )
        for n, customer in enumerate(owners)
    ]


def _add_tools(actor: Actor, agents: list[Agent], count: int) -> list[tuple[Agent, list[Tool]]]:
    """Copies of one tool that was saved properly. Each agent gets the first shared one."""
    name = {"type": "string", "description": "The caller's name"}
    fields = {
        "toolName": "find_caller",
        "toolDescription": "Looks something up for the caller",
        "baseUrl": _HOST,
        "path": "/v1/records",
        "parameterSchema": {"type": "object", "properties": {"name": name}, "required": ["name"]},
    }
    first = create_tool(actor, fields=fields)
    shared_count = max(int(count * _SHARED_PART), _LINKS_PER_AGENT)
    owners = [None] * (shared_count - 1) + [agents[n % len(agents)] for n in range(count)]
    copies = [_copy_tool(first, n, agent) for n, agent in enumerate(owners[: count - 1])]
    revisions = [next_revision(actor, tool, "created") for tool in copies]
    Tool.unscoped.bulk_create(copies, 500)
    Revision.unscoped.bulk_create(revisions, 500)

    shared = copies[: shared_count - 1]
    toolboxes = {a: [first, *random.sample(shared, _LINKS_PER_AGENT - 1)] for a in agents}
    links = [Link(id=new_id("lnk"), agent=a, tool=t) for a in agents for t in toolboxes[a]]
    Link.unscoped.bulk_create(links, 500)
    for tool in copies:
        if tool.agent:
            toolboxes[tool.agent].append(tool)
    return list(toolboxes.items())


def _copy_tool(model: Tool, number: int, agent: Agent | None) -> Tool:
    name = f"{random.choice(_VERBS)}_{random.choice(_NOUNS)}_{number}"
    kind = "webhook" if number % 10 == 9 else "request"
    slot = {"connectionSlot": "pms"} if number % 10 < 3 else {}
    return Tool(
        id=new_id("dtl" if agent else "stl"),
        organization_id=model.organization_id,
        agent=agent,
        customer_id=agent.customer_id if agent else None,
        fields={**model.fields, "toolName": name, "kind": kind, **slot},
        name=name,
        kind=kind,
    )


def _add_audit(actor: Actor, toolboxes: list[tuple[Agent, list[Tool]]], count: int) -> None:
    edited = (random.choice(tools) for _, tools in random.choices(toolboxes, k=count))
    entries = [
        AuditEntry(
            id=new_id("aud"),
            organization_id=actor.organization_id,
            customer_id=tool.customer_id,
            actor_label="admin@example.com",
            action="tool.updated",
            subject_id=tool.id,
            subject_name=tool.name,
        )
        for tool in edited
    ]
    AuditEntry.unscoped.bulk_create(entries, 500)


def _make_logs(toolboxes: list[tuple[Agent, list[Tool]]], count: int) -> Iterator[list[Any]]:
    """Each row's values, in the order of the table's columns."""
    weights = [1 / rank for rank in range(1, len(toolboxes) + 1)]
    callers = random.choices(toolboxes, weights, k=count // _CALLS_PER_CONVERSATION + 1)
    endings = random.choices(list(_ENDINGS), list(_ENDINGS.values()), k=count)
    start = datetime.now(UTC) - _SPAN
    for number, ending in enumerate(endings):
        conversation = number // _CALLS_PER_CONVERSATION
        agent, tools = callers[conversation]
        tool, at = random.choice(tools), start + _SPAN * (number / count)
        outcome, error, status = ending
        phone = f"+1415{2_000_000 + conversation // 3}"
        keys = digest_caller(agent.organization_id, Caller(number=phone))
        yield [
            *(f"{first_id_at('log', at)}{number:012x}", str(at.replace(tzinfo=None))),
            *(agent.organization_id, agent.customer_id, agent.id, agent.name),
            *(tool.id, tool.name, None, tool.kind, tool.is_shared),
            *("api", f"call_{number}", f"conversation_{conversation}"),
            *(phone, None, None, keys.number, keys.ending, outcome, error, ""),
            *(False, True, status, int(random.lognormvariate(5, 0.6)), None),
            *("{}", pack_detail(_describe(status, f"Caller {conversation}"))["packed_detail"]),
        ]


def _describe(status: int | None, caller: str) -> JsonObject:
    body = {"found": status == 200, "name": caller, "slots": ["09:00", "09:30", "14:15"] * 4}
    request = {
        "method": "POST",
        "url": "https://api.example.com/v1/records",
        "headers": {"Authorization": "Bearer [redacted]", "Content-Type": "application/json"},
        "body": json_text({"name": caller}),
    }
    return {
        "arguments": {"name": caller},
        "request": request,
        "response": status and {"status": status, "body": body},
        "result": body,
        "reason": "",
        "attempts": [{"status": status, "error": None, "durationMs": 150}],
        "notes": [],
    }


def _insert_logs(rows: Iterator[list[Any]]) -> None:
    columns = [f'"{field.column}"' for field in CallLog._meta.concrete_fields]
    target = f"{CallLog._meta.db_table} ({','.join(columns)})"
    driver = connection.connection
    if connection.vendor == "sqlite":
        driver.execute("PRAGMA cache_size=-500000")
        driver.executemany(f"INSERT INTO {target} VALUES ({','.join('?' * len(columns))})", rows)
        return
    with driver.cursor().copy(f"COPY {target} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for option, default in {"--logs": 1_000_000, "--tools": 5000, "--agents": 1000}.items():
        parser.add_argument(option, type=int, default=default)
    random.seed(1)
    print(json_text(seed(**vars(parser.parse_args())), indent=2))
