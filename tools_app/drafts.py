"""Unsaved work on a tool. A draft is one person's, is encrypted, and expires when left alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from oktivo.accounts.access import Actor
from oktivo.accounts.selectors import found
from oktivo.connections.encryption import decrypt, encrypt
from oktivo.core.credential_detection import move_credentials, replace_credentials
from oktivo.core.errors import Invalid
from oktivo.core.field_roles import FieldRole, fields_with
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.kinds import traits_of
from oktivo.core.kinds.base import ToolKind
from oktivo.core.spec import WRITE_METHODS, ToolSpec, implied_defaults, method_of
from oktivo.core.stored import read_record
from tools_app.credentials import credential_of
from tools_app.models import Draft, Tool
from tools_app.selectors import get_tool, list_links, list_tools
from tools_app.validation import ADD_TO_CONNECTION, ToolPlan, plan_tool

_LIFETIME = timedelta(hours=24)

_PREFIX = "wiz"
_BLANK = {
    **ToolSpec.parse({"toolName": "blank", "toolDescription": "Blank"}).to_json(),
    **{"toolName": "", "toolDescription": "", "auth": {"type": "none"}, "connectionId": None},
    "openToAll": False,
}
_REACHING = (*fields_with(ToolSpec, FieldRole.NEEDS_ENDPOINT), "auth", "connectionId")


@dataclass(slots=True)
class ToolDraft:
    # The tool's fields as the API takes them, not yet validated. Missing ones use defaults.
    fields: JsonObject = field(repr=False)
    id: str = field(default_factory=lambda: new_id(_PREFIX))
    agent_ids: list[str] = field(default_factory=list)
    # For an edit: the tool as it was opened, to tell this draft's changes from other people's.
    tool_id: str = ""
    revision: int = 0
    opened_fields: JsonObject = field(default_factory=dict)
    opened_agent_ids: list[str] = field(default_factory=list)
    # The latest test, and the fingerprints of its request and of the last that passed before it.
    job_id: str = ""
    tested: str = ""
    passed: str = ""
    # Input that can't be read as a field's value yet, such as half-written JSON.
    unread: JsonObject = field(default_factory=dict, repr=False)
    # Kept apart from `auth`, so that a look at another type of auth doesn't lose them.
    entered_secrets: dict[str, str] = field(default_factory=dict, repr=False)
    test_values: dict[str, str] = field(default_factory=dict, repr=False)
    notes: list[str] = field(default_factory=list)
    edits_raw_schema: bool = False
    finished_steps: list[str] = field(default_factory=list)
    # The latest pages to have been submitted, whose late autosaves must not undo that.
    submitted_pages: list[str] = field(default_factory=list)
    # The name and description that a cURL command suggested, which the next one may replace.
    suggested: JsonObject = field(default_factory=dict)
    # The method that the effect was chosen for. Empty when it was chosen before any method was.
    effect_method: str = ""
    # Parameters' new names, by the old ones that their placeholders still have.
    renames: dict[str, str] = field(default_factory=dict)
    # The page that they were typed on, and those of its renames that have been followed since.
    renaming_page: str = ""
    followed_renames: dict[str, str] = field(default_factory=dict)

    @property
    def chosen_effect(self) -> str:
        """Empty until it is chosen, and again once the method has changed to a riskier one."""
        effect: str = self.fields.get("effect", "")
        method = method_of(self.fields)
        if self.effect_method:
            is_outdated = effect != "write" and method not in ("GET", self.effect_method)
        else:
            is_outdated = effect == "read" and method in WRITE_METHODS
        return "" if is_outdated else effect

    @property
    def traits(self) -> ToolKind:
        return traits_of(self.fields["kind"])

    @property
    def values(self) -> JsonObject:
        """Every field, with the defaults filled in."""
        only_reads = self.traits.has_own_body and self.fields.get("effect") == "read"
        fields = {"method": "GET" if only_reads else "POST", **self.fields}
        if "effect" in fields:
            fields["effect"] = self.chosen_effect or "write"
        return {**_BLANK, **implied_defaults(fields), **fields}

    @property
    def is_inline(self) -> bool:
        return bool(self.fields.get("agentId"))

    @property
    def chosen_agent_ids(self) -> list[str]:
        """An inline tool's own agent, or those ticked for a shared tool."""
        return [self.fields["agentId"]] if self.is_inline else self.agent_ids

    @property
    def has_work(self) -> bool:
        """Whether discarding the draft would lose anything."""
        if self.unread:
            return True
        if self.tool_id:
            return bool(list_own_changes(self)) or {*self.agent_ids} != {*self.opened_agent_ids}
        typed = ("toolName", "toolDescription", "baseUrl", "path", "parameterSchema")
        return any(self.fields.get(name) for name in typed)

    def to_fields(self) -> JsonObject:
        """What `plan_tool` takes."""
        fields = _move_credentials(self.values)[0]
        if not self.traits.has_endpoint and traits_of(self.opened_fields.get("kind")).has_endpoint:
            fields |= {name: _BLANK[name] for name in _REACHING}
            named = self.opened_fields.get("auth", {}).get("secretNames", ())
            fields["auth"] = {"type": "none", "secrets": dict.fromkeys(named)}
        if fields.get("customerUID"):
            # Its box is hidden once a customer is chosen.
            fields["openToAll"] = False
        if fields["connectionSlot"]:
            fields |= {"connectionId": None, "auth": {"type": "none"}}
        if fields["connectionId"]:
            del fields["auth"]
        return fields

    def hide_credentials(self) -> list[str]:
        """Moves credentials typed into a header or the URL to `auth`, and returns their names."""
        self.fields, moved = _move_credentials(self.fields)
        if moved:
            self.fields["connectionId"] = None
        return moved


def draft_from(actor: Actor, tool: Tool) -> ToolDraft:
    fields = {
        **tool.spec.changed({}),
        **credential_of(tool),
        "openToAll": tool.is_open_to_all,
        **({"customerUID": tool.customer_id} if tool.is_shared else {"agentId": tool.agent_id}),
    }
    agent_ids = list(list_links(actor).filter(tool=tool).values_list("agent_id", flat=True))
    return ToolDraft(
        fields,
        agent_ids=agent_ids,
        tool_id=tool.id,
        revision=tool.revision,
        opened_fields=dict(fields),
        opened_agent_ids=list(agent_ids),
        effect_method=method_of(fields),
    )


def rebase_draft(actor: Actor, draft: ToolDraft, tool: Tool) -> None:
    """Takes in what others have saved since. Where both changed a field, the draft's stays."""
    newest = draft_from(actor, tool).fields
    if "effect" not in list_own_changes(draft):
        draft.effect_method = method_of(newest)
    draft.fields = {**newest, **list_own_changes(draft)}
    draft.opened_fields, draft.revision = newest, tool.revision


def list_own_changes(draft: ToolDraft) -> JsonObject:
    opened = draft.opened_fields
    return {name: value for name, value in draft.fields.items() if opened.get(name, ...) != value}


def get_edited_tool(actor: Actor, draft: ToolDraft) -> Tool | None:
    return get_tool(actor, draft.tool_id) if draft.tool_id else None


def plan_draft(actor: Actor, draft: ToolDraft, stored: Tool | None = None) -> ToolPlan:
    """`stored` saves reading the edited tool again."""
    if draft.fields.get("connectionId") and draft.traits.has_endpoint:
        for name in ("headers", "query"):
            for row in draft.values[name]:
                if secrets := _needed_secrets({name: [row]}):
                    raise Invalid.about(name, f"{secrets[0]} is secret. {ADD_TO_CONNECTION}")
    return plan_tool(actor, draft.to_fields(), stored or get_edited_tool(actor, draft))


def keep_draft(actor: Actor, draft: ToolDraft) -> None:
    Draft.unscoped.create(
        id=draft.id, organization_id=actor.organization_id, user_id=actor.id, **_columns(draft)
    )


def get_draft(actor: Actor, draft_id: str) -> ToolDraft:
    return _open(_list_drafts(actor), draft_id)


def list_unfinished_drafts(actor: Actor) -> list[ToolDraft]:
    """The drafts that hold some work, latest first."""
    latest = _list_drafts(actor).order_by("-expires_at")
    drafts = [read_record(ToolDraft, decrypt(each.sealed_state)) for each in latest]
    if not (drafts := [draft for draft in drafts if draft.has_work]):
        return []
    edited = list_tools(actor).filter(id__in=[draft.tool_id for draft in drafts])
    usable = {"", *edited.values_list("id", flat=True)}
    return [draft for draft in drafts if draft.tool_id in usable]


@contextmanager
def change_draft(actor: Actor, draft_id: str) -> Iterator[ToolDraft]:
    """Locks the draft, and stores it afterwards."""
    with transaction.atomic():
        draft = _open(_list_drafts(actor).select_for_update(), draft_id)
        yield draft
        _list_drafts(actor).filter(id=draft.id).update(**_columns(draft))


def discard_draft(actor: Actor, draft_id: str) -> None:
    found(_list_drafts(actor), draft_id, "Draft").delete()


def purge_drafts() -> None:
    Draft.unscoped.filter(expires_at__lte=timezone.now()).delete()


def _move_credentials(fields: JsonObject) -> tuple[JsonObject, list[str]]:
    """A credential that is typed where the tool's auth already goes replaces that auth."""
    if fields.get("connectionId") and _needed_secrets(fields):
        # Moving these would cost the tool its connection, so the save is refused instead.
        return fields, []
    auth = fields.get("auth", {})
    named = {"secrets": auth["secrets"]} if "secrets" in auth else {}
    replaced, moved = move_credentials({**fields, "auth": {"type": "none", **named}})
    is_auth = moved and replaced["auth"]["type"] != "none"
    if is_auth and _place_of(replaced["auth"]) == _place_of(auth):
        return replaced, moved
    return move_credentials(fields)


def _needed_secrets(fields: JsonObject) -> list[str]:
    """The names under which the request has a credential."""
    names: list[str] = []

    def note(name: str, _: str) -> str:
        names.append(name)
        return "noted"

    replace_credentials(fields, note)
    return names


def _place_of(auth: JsonObject) -> tuple[str, str]:
    return auth.get("queryName", ""), (auth.get("headerName") or "Authorization").lower()


def _list_drafts(actor: Actor) -> QuerySet[Draft]:
    own = Draft.unscoped.filter(organization_id=actor.organization_id, user_id=actor.id)
    # Imports keep their drafts in the same table, in another format.
    return own.filter(id__startswith=_PREFIX, expires_at__gt=timezone.now())


def _open(drafts: QuerySet[Draft], draft_id: str) -> ToolDraft:
    draft = read_record(ToolDraft, decrypt(found(drafts, draft_id, "Draft").sealed_state))
    # The tool itself keeps a newer release's field. One that was changed here is refused on saving.
    for name in draft.opened_fields.keys() - {*_BLANK, "agentId", "customerUID"}:
        if draft.fields.get(name, ...) == draft.opened_fields[name]:
            del draft.fields[name], draft.opened_fields[name]
    return draft


def _columns(draft: ToolDraft) -> JsonObject:
    return {"sealed_state": encrypt(asdict(draft)), "expires_at": timezone.now() + _LIFETIME}
