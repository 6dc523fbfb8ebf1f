"""What a server offers, and what accepting a sync would do to the tools picked from it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Literal

from pydantic import Field

from oktivo.accounts.access import Actor
from oktivo.connections.encryption import digest
from oktivo.core.api_model import ApiModel
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.mcp.offers import Listing, draft_tool
from oktivo.core.spec import Effect, ToolSpec
from oktivo.db.pacing import paced
from tools_app.history import Change, changed_names, list_changes
from tools_app.mcp_servers.selectors import picked_tools
from tools_app.models import McpServer, Tool

# These fields follow the server until someone edits them here.
_EDITABLE = ("toolDescription", "displayName", "effect")


class Offer(ApiModel):
    name: str
    title: str
    description: str
    effect: Effect
    problem: str | None = Field(description="Why it can't be picked")
    tool_ids: list[str]


class ToolUpdate(ApiModel):
    tool_id: str
    tool_name: str
    changes: list[Change]


class OfferChange(ApiModel):
    name: str
    change: Literal["added", "changed", "removed"]
    fields: list[Change] = Field(description="What differs on the server")
    problem: str | None = Field(description="Why it can't be used now")
    tools: list[ToolUpdate] = Field(description="What accepting does to the picked tools")


class Sync(ApiModel):
    sync_id: str | None = Field(description="Send it as `accept`. Null when nothing has changed")
    changes: list[OfferChange]


def list_offers(actor: Actor, server: McpServer, tools: Iterable[Tool]) -> list[Offer]:
    """The server's tools. An actor who can't change the server sees only the picked `tools`."""
    picked = _by_remote_name(tools)
    return [
        Offer.model_construct(
            name=name,
            title=offer["title"],
            description=offer["description"],
            effect=offer["effect"],
            problem=offer["problem"],
            tool_ids=[tool.id for tool in picked[name]],
        )
        for name, offer in server.listing.items()
        if picked[name] or actor.can_change(server.customer_id)
    ]


def describe_sync(server: McpServer) -> Sync:
    """The sync's id is a hash of all that is shown, so accepting it can apply nothing else."""
    if server.pending_listing is None:
        return Sync.model_construct(sync_id=None, changes=[])
    before, after = server.listing, server.pending_listing
    picked = _by_remote_name(picked_tools(server))
    changes = [
        _describe_change(server, name, picked[name])
        for name in paced({**after, **before})
        if before.get(name) != after.get(name)
    ]
    changes.sort(key=lambda change: not change.tools)
    sync_id = digest(server.id, after, [change.to_json() for change in changes])
    return Sync.model_construct(sync_id=f"syn_{sync_id}", changes=changes)


def offered_spec(server: McpServer, name: str, listing: Listing | None = None) -> ToolSpec | None:
    offer = (server.listing if listing is None else listing).get(name)
    return draft_tool(server.id, name, offer) if offer and not offer["problem"] else None


def with_fixed(offered: ToolSpec, fixed: JsonObject) -> JsonObject:
    """The fields that give these parameters their values, and hide them from the model."""
    schema = offered.parameter_schema
    rest = {
        "properties": {k: v for k, v in schema["properties"].items() if k not in fixed},
        "required": [name for name in schema["required"] if name not in fixed],
    }
    return {"parameterSchema": {**schema, **rest}, "fixedParams": fixed}


def _by_remote_name(tools: Iterable[Tool]) -> dict[str, list[Tool]]:
    picked = defaultdict(list)
    for tool in tools:
        picked[tool.fields["mcp"]["name"]].append(tool)
    return picked


def _describe_change(server: McpServer, name: str, tools: Collection[Tool]) -> OfferChange:
    before, after = server.listing.get(name, {}), server.pending_listing.get(name, {})
    names = [each for each in changed_names(before, after) if each != "problem"]
    return OfferChange.model_construct(
        name=name,
        change="changed" if before and after else "added" if after else "removed",
        fields=list_changes(before, after, names),
        problem=after.get("problem"),
        tools=[_describe_update(server, tool) for tool in tools],
    )


def _describe_update(server: McpServer, tool: Tool) -> ToolUpdate:
    name = tool.spec.remote.name
    old, new = offered_spec(server, name), offered_spec(server, name, server.pending_listing)
    # Switched off and not deleted, so that it keeps its agents should the server bring it back.
    wanted = _follow(tool.spec, old, new) if new else {"isActive": False}
    changes = list_changes(tool.fields, wanted, changed_names(tool.fields, wanted))
    return ToolUpdate.model_construct(tool_id=tool.id, tool_name=tool.name, changes=changes)


def _follow(spec: ToolSpec, old: ToolSpec | None, new: ToolSpec) -> JsonObject:
    ours, before, after = spec.to_json(), (old or spec).to_json(), new.to_json()
    wanted = {name: after[name] for name in _EDITABLE if ours[name] == before[name]}
    if old and all(before[name] == after[name] for name in ("parameterSchema", "mcp")):
        return wanted
    gone = old.parameters.keys() - new.parameters.keys() if old else set()
    fixed = {name: value for name, value in spec.fixed_params.items() if name not in gone}
    nulls = [name for name in spec.send_null if name in new.parameters or name in fixed]
    send_null = list(dict.fromkeys([*nulls, *new.send_null]))
    return {**wanted, **with_fixed(new, fixed), "sendNull": send_null, "mcp": after["mcp"]}
