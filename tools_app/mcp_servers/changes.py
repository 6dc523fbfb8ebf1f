"""What a server offers, and what accepting a sync would do to the tools picked from it."""

from collections import defaultdict
from collections.abc import Iterable

from pydantic import Field

from oktivo.accounts.access import Actor
from oktivo.core.api_model import ApiModel
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.mcp.offers import Listing, draft_tool
from oktivo.core.spec import Effect, ToolSpec
from oktivo.db.pacing import paced
from tools_app.history import get_revision
from tools_app.mcp_servers.selectors import picked_tools
from tools_app.models import Baseline, McpServer, Tool
from tools_app.sync.changes import (
    FOLLOWED,
    Review,
    build_review,
    describe_change,
    find_last_switch,
    follow_offer,
)

_FOLLOWED = (*FOLLOWED, "mcp")


class Offer(ApiModel):
    name: str
    title: str
    description: str
    effect: Effect
    problem: str | None = Field(description="Why it can't be picked")
    tool_ids: list[str]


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


def review_server(server: McpServer) -> Review:
    before = server.listing
    after = before if server.pending_listing is None else server.pending_listing
    names = [name for name in {**after, **before} if before.get(name) != after.get(name)]
    picked = _by_remote_name(picked_tools(server) if names else ())
    changes, tools = [], []
    for name in paced(names):
        offered = offered_spec(server, name, after) if picked[name] else None
        own = [follow_offer(t, _find_baseline(server, t), offered, _FOLLOWED) for t in picked[name]]
        old, new = before.get(name, {}), after.get(name, {})
        changes.append(describe_change(name, old, new, new.get("problem"), own))
        tools += own
    return build_review([server.id, after], changes, tools)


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


def _find_baseline(server: McpServer, tool: Tool) -> Baseline:
    if offered := offered_spec(server, tool.spec.remote.name):
        return Baseline(fields=offered.to_json())
    # A tool that was dropped before baselines were kept has its first revision as one.
    return Baseline.unscoped.filter(tool=tool).first() or Baseline(
        fields=get_revision(tool, 1).fields, switched_off_in=find_last_switch(tool)
    )
