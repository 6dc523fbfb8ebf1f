"""Finds the tools that came from an OpenAPI document, and how the document has changed since."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from oktivo.accounts.access import Actor
from oktivo.accounts.models import AuditEntry
from oktivo.core.checks import parse_tool
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.kinds import kinds_where
from oktivo.core.origins import origin_of
from oktivo.core.spec import implied_defaults
from oktivo.db.pacing import paced
from tools_app.imports.parse import read_operations, read_skipped
from tools_app.models import Baseline, Revision, Tool
from tools_app.selectors import list_shared_tools
from tools_app.sync.changes import (
    FOLLOWED,
    Review,
    build_review,
    describe_change,
    follow_offer,
)

_REQUEST = ("method", "baseUrl", "path", "query", "headers", "bodyType", "bodyTemplate")
_FOLLOWED = (*FOLLOWED, *_REQUEST, "omitEmptyBody")
# An import's audit row is written within this time of its tools.
_LONGEST_IMPORT = timedelta(minutes=5)


class _Batch(NamedTuple):
    """The key by which tools are grouped into one review."""

    title: str
    origin: str
    customer_id: str | None


@dataclass(frozen=True, slots=True)
class EarlierImport:
    """One customer's tools from the document, at one host."""

    customer_id: str | None
    origin: str
    # Whether the document names that host. If not, the tools keep their address.
    is_same_host: bool
    # The tools' names, by their operation's position in the document.
    names: dict[int, str]
    review: Review


class _Document:
    def __init__(self, parsed: JsonObject) -> None:
        self.title, self.origins = parsed["title"], parsed["origins"]
        self.tools = list(paced(read_operations(parsed)))
        self.problems = {
            _route(*label.partition(" ")[::2]): why for label, why in read_skipped(parsed).items()
        }
        self._by_name = {tool["toolName"]: place for place, tool in enumerate(self.tools)}
        self._by_route = defaultdict(list)
        for place, tool in enumerate(self.tools):
            self._by_route[_route_of(tool)].append(place)

    def find_by_name(self, fields: JsonObject) -> int | None:
        """Also tries the name without the `_2` that an import adds when a name is taken."""
        name = fields["toolName"]
        return self._by_name.get(name, self._by_name.get(re.sub(r"_\d+\Z", "", name)))

    def find_by_route(self, fields: JsonObject) -> int | None:
        places, named = self._by_route.get(_route_of(fields), []), self.find_by_name(fields)
        return named if named in places else next(iter(places), None)

    def has_exactly(self, fields: JsonObject) -> bool:
        place = self.find_by_route(fields)
        return place is not None and place == self.find_by_name(fields)

    def find(self, fields: JsonObject) -> int | None:
        """Finds a tool's operation by its route, or by its name if the route has changed."""
        place = self.find_by_route(fields)
        if place is None and _route_of(fields) not in self.problems:
            return self._by_name.get(fields["toolName"])
        return place


def list_syncable_tools(actor: Actor) -> QuerySet[Tool]:
    tools = list_shared_tools(actor).filter(kind__in=kinds_where(lambda kind: kind.has_own_body))
    return tools.filter(customer_id=actor.customer_id) if actor.customer_id else tools


def list_earlier_imports(actor: Actor, parsed: JsonObject) -> list[EarlierImport]:
    """`parsed` is the document, as `prepare_choice` gives it."""
    tools = list_syncable_tools(actor)
    baselines = [*_list_stored(tools, parsed), *_list_implied(actor, tools, parsed)]
    if not baselines:
        return []
    document, batches = _Document(parsed), defaultdict(list)
    owners = dict(tools.values_list("id", "customer"))
    for baseline in baselines:
        # A tool with no import on record counts only if it has an operation's name and path.
        if baseline.title or document.has_exactly(baseline.fields):
            origin = origin_of(baseline.fields["baseUrl"])
            batch = _Batch(baseline.title or document.title, origin, owners.get(baseline.tool_id))
            batches[batch].append(baseline)
    own = {key: each for key, each in batches.items() if _is_from(document, key, each)}
    base_urls = defaultdict[str, set[str]](set)
    for batch, members in own.items():
        base_urls[batch.origin] |= {each.fields["baseUrl"] for each in members}
    # Tools at several paths of one host are for different accounts, and mustn't become one.
    return [
        _review(document, batch, members, tools, may_move=len(base_urls[batch.origin]) == 1)
        for batch, members in own.items()
    ]


def _list_stored(tools: QuerySet[Tool], parsed: JsonObject) -> QuerySet[Baseline]:
    at_its_host = Revision.unscoped.filter(tool=OuterRef("tool"), origin__in=parsed["origins"])
    is_near = Q(title=parsed["title"]) | Exists(at_its_host)
    return Baseline.unscoped.filter(is_near, tool__in=tools).order_by("tool")


def _list_implied(actor: Actor, tools: QuerySet[Tool], parsed: JsonObject) -> Iterator[Baseline]:
    """Makes baselines for tools that have none, from their first revisions and the audit trail."""
    imports = defaultdict(list)
    entries = AuditEntry.unscoped.filter(organization_id=actor.organization_id)
    for entry in entries.filter(action="tool.imported").order_by("id"):
        for name in entry.details["toolNames"]:
            imports[name].append((entry.created_at, entry.subject_name.partition(" from ")[2]))
    named = [name for name, each in imports.items() if parsed["title"] in dict(each).values()]
    firsts = Revision.unscoped.filter(number=1, tool__in=tools.filter(baseline=None))
    firsts = firsts.filter(Q(origin__in=parsed["origins"]) | Q(tool__name__in=named))
    rows = firsts.exclude(origin="").order_by("tool").values_list("tool", "created_at", "fields")
    for tool_id, made_at, fields in paced(rows):
        near = imports[fields["toolName"]]
        titles = (title for at, title in near if made_at <= at < made_at + _LONGEST_IMPORT)
        title = next(titles, "")
        # No import gives reply rules or another effect, so a person or a pack wrote those.
        if title or not (fields["responseFields"] or fields["saveFields"]):
            offered = {**fields, "effect": implied_defaults(fields)["effect"]}
            yield Baseline(tool_id=tool_id, fields=offered, title=title)


def _is_from(document: _Document, batch: _Batch, baselines: Sequence[Baseline]) -> bool:
    """Whether these tools came from the document. APIs can share a host, or a title."""
    has_title, has_host = batch.title == document.title, batch.origin in document.origins
    if has_title and has_host:
        base_urls = {tool["baseUrl"] for tool in document.tools}
        return any(
            each.fields["baseUrl"] in base_urls or document.find(each.fields) is not None
            for each in baselines
        )
    found = sum(document.has_exactly(each.fields) for each in baselines)
    return (has_title or has_host) and found * 2 > len(baselines)


def _review(
    document: _Document,
    batch: _Batch,
    baselines: Sequence[Baseline],
    tools: QuerySet[Tool],
    *,
    may_move: bool,
) -> EarlierImport:
    rows = tools.in_bulk([each.tool_id for each in baselines])
    names, changes, syncs = dict[int, str](), [], []
    for baseline in paced(baselines):
        if (tool := rows.get(baseline.tool_id)) is None:
            continue
        old, offered = baseline.fields, None
        if (place := document.find(old)) is not None:
            names.setdefault(place, tool.name)
            new = document.tools[place]
            # A credential is for one host, so a sync never takes a tool to another.
            if not may_move or origin_of(new["baseUrl"]) != batch.origin:
                new = {**new, "baseUrl": old["baseUrl"]}
            offered = parse_tool(new)
        before = _followed_in(old) if baseline.is_offered else {}
        after = _followed_in(offered.to_json()) if offered else {}
        if before != after:
            baseline.title = document.title
            syncs.append(follow_offer(tool, baseline, offered, _FOLLOWED))
            problem = None if offered else document.problems.get(_route_of(old))
            label = "{method} {path}".format(**(after or old)).replace("{{", "{").replace("}}", "}")
            changes.append(describe_change(label, before, after, problem, syncs[-1:]))
    review = build_review(list(batch), changes, syncs)
    is_same_host = batch.origin in document.origins
    return EarlierImport(batch.customer_id, batch.origin, is_same_host, names, review)


def _followed_in(fields: JsonObject) -> JsonObject:
    return {name: fields[name] for name in _FOLLOWED}


def _route_of(fields: JsonObject) -> str:
    return _route(fields["method"], fields["path"])


def _route(method: str, path: str) -> str:
    """The method and path without parameters' names, so that a rename changes nothing."""
    return f"{method} {re.sub(r'[{]+[^}]*[}]+', '{}', path)}"
