"""What accepting a source's changes would do to its tools."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from django.db.models import QuerySet
from pydantic import Field

from oktivo.connections.encryption import digest
from oktivo.core.api_model import ApiModel
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.merge import merge_tool
from oktivo.core.spec import ToolSpec
from oktivo.db.pacing import paced
from tools_app.history import Change, changed_names, list_changes
from tools_app.models import Baseline, Tool

# Every source decides these, until someone edits them here.
FOLLOWED = ("toolDescription", "displayName", "effect", "parameterSchema", "sendNull")


class ToolUpdate(ApiModel):
    tool_id: str
    tool_name: str
    changes: list[Change]
    kept: list[str] = Field(description="The fields where an edit made here wins over a change")


class OfferChange(ApiModel):
    name: str
    change: Literal["added", "changed", "removed"]
    fields: list[Change] = Field(description="What differs on the server")
    problem: str | None = Field(description="Why it can't be used now")
    tools: list[ToolUpdate] = Field(description="What accepting does to the picked tools")


class Sync(ApiModel):
    sync_id: str | None = Field(description="Send it as `accept`. Null when nothing has changed")
    changes: list[OfferChange]


@dataclass(frozen=True, slots=True)
class ToolSync:
    tool: Tool
    update: ToolUpdate
    # Unsaved: the one that accepting leaves.
    baseline: Baseline


@dataclass(frozen=True, slots=True)
class Review:
    sync: Sync
    tools: Sequence[ToolSync] = ()


def build_review(source: Json, changes: list[OfferChange], tools: Sequence[ToolSync]) -> Review:
    """The sync's id is a hash of all that is shown, so accepting it can apply nothing else."""
    changes = sorted(changes, key=lambda change: not change.tools)
    shown = [digest(change.to_json()) for change in paced(changes)]
    sync_id = f"syn_{digest(source, shown)}" if changes else None
    return Review(Sync.model_construct(sync_id=sync_id, changes=changes), tools)


def describe_change(
    name: str, before: JsonObject, after: JsonObject, problem: str | None, tools: Sequence[ToolSync]
) -> OfferChange:
    """`before` and `after` are in the source's terms, and empty where it has no such tool."""
    names = [each for each in changed_names(before, after) if each != "problem"]
    return OfferChange.model_construct(
        name=name,
        change="changed" if before and after else "added" if after else "removed",
        fields=list_changes(before, after, names),
        problem=problem,
        tools=[each.update for each in tools],
    )


def follow_offer(
    tool: Tool, baseline: Baseline, offered: ToolSpec | None, followed: Collection[str]
) -> ToolSync:
    """`offered` is None once the source has dropped the tool, or it can't be used."""
    after = Baseline(tool_id=tool.id, title=baseline.title, is_offered=offered is not None)
    wanted: JsonObject = {}
    kept: list[str] = []
    if offered:
        merge = merge_tool(tool.spec, ToolSpec.model_validate(baseline.fields), offered, followed)
        wanted, kept, after.fields = merge.fields, merge.kept, offered.to_json()
        if _is_off_by_sync(tool, baseline):
            wanted["isActive"] = True
    else:
        after.fields, after.switched_off_in = baseline.fields, baseline.switched_off_in
        if tool.is_active:
            # Not deleted, so that it keeps its agents should the source bring it back.
            wanted["isActive"], after.switched_off_in = False, tool.revision + 1
    changes = list_changes(tool.fields, wanted, changed_names(tool.fields, wanted))
    update = ToolUpdate.model_construct(
        tool_id=tool.id, tool_name=tool.name, changes=changes, kept=kept
    )
    return ToolSync(tool, update, after)


def stamp_tools(tools: QuerySet[Tool]) -> object:
    """A value that changes with any save of these tools."""
    return list(tools.order_by("id").values_list("id", "revision", "verified_at"))


def find_last_switch(tool: Tool) -> int | None:
    """The latest revision that switched the tool on or off."""
    revisions = tool.revisions.order_by("-number").values_list("number", "changed")
    return next((number for number, changed in revisions if "isActive" in changed), None)


def _is_off_by_sync(tool: Tool, baseline: Baseline) -> bool:
    """A tool that a person has switched off stays off."""
    number = baseline.switched_off_in
    return not tool.is_active and number is not None and number == find_last_switch(tool)
