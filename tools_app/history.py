"""A tool's revisions, and what differs between two of them. No secret is ever part of it."""

from collections.abc import Collection, Sequence
from datetime import datetime

from django.db.models import Q, QuerySet

from oktivo.accounts.access import Actor
from oktivo.core.api_model import ApiModel
from oktivo.core.credential_detection import looks_secret
from oktivo.core.errors import NotFound
from oktivo.core.jsonvalue import Json, JsonObject, json_text
from oktivo.core.redaction import MASK, Redactor
from oktivo.core.sensitive import Sensitive
from oktivo.core.spec import TEMPLATE_FIELDS
from tools_app.credentials import named_secrets_of
from tools_app.models import Revision, Tool
from tools_app.selectors import get_tool


class Change(ApiModel):
    """Both sides read the same when only a secret changed."""

    field: str
    before: Json
    after: Json


class RevisionEntry(ApiModel):
    revision_id: str
    revision: int
    event: str
    actor: str
    created_at: datetime
    changes: list[Change]


def list_revisions(actor: Actor, tool_id: str) -> QuerySet[Revision]:
    """A tool's revisions, newest first. A deleted tool has them too."""
    revisions = get_tool(actor, tool_id, deleted_too=True).revisions.order_by("-number")
    return _readable(actor, revisions)


def get_revision(tool: Tool, number: int) -> Revision:
    if (revision := tool.revisions.filter(number=number).first()) is None:
        raise NotFound("Revision not found")
    return revision


def describe_revisions(actor: Actor, revisions: Sequence[Revision]) -> list[RevisionEntry]:
    """Some of one tool's revisions, each with what it changed."""
    known = {revision.number: revision for revision in revisions}
    if lacking := {number - 1 for number in known} - known.keys() - {0}:
        earlier = Revision.unscoped.filter(tool_id=revisions[0].tool_id, number__in=lacking)
        known |= {revision.number: revision for revision in _readable(actor, earlier)}
    secrets = named_secrets_of(revisions[0].tool) if revisions else Redactor()
    return [
        RevisionEntry.model_construct(
            revision_id=revision.id,
            revision=revision.number,
            event=revision.event,
            actor=revision.actor_label,
            created_at=revision.created_at,
            changes=compare_revisions(
                known[revision.number - 1], revision, revision.changed, secrets
            )
            if revision.changed and revision.number - 1 in known
            else [],
        )
        for revision in revisions
    ]


def compare_revisions(
    before: Revision, after: Revision, names: Collection[str], secrets: Redactor
) -> list[Change]:
    sensitive = {*before.fields["sensitiveParams"], *after.fields["sensitiveParams"]}
    sides = [_show(revision, sensitive) for revision in (before, after)]
    for side in sides:
        side |= {name: secrets.json(side[name]) for name in TEMPLATE_FIELDS if name in names}
    return list_changes(sides[0], sides[1], names)


def list_changes(before: JsonObject, after: JsonObject, names: Collection[str]) -> list[Change]:
    return [Change(field=name, before=before.get(name), after=after.get(name)) for name in names]


def changed_names(before: JsonObject, after: JsonObject) -> list[str]:
    # Compared as text, since Python treats 1 as True and ignores the order of parameters.
    return [name for name in after if json_text(after[name]) != json_text(before.get(name))]


def _readable(actor: Actor, revisions: QuerySet[Revision]) -> QuerySet[Revision]:
    """The revisions, except those from when the tool was another customer's."""
    if not actor.customer_id:
        return revisions
    return revisions.filter(Q(customer_id=None) | Q(customer_id=actor.customer_id))


def _show(revision: Revision, sensitive: Collection[str]) -> JsonObject:
    # A key that was typed into a fixed parameter, and moved since, must not live on here.
    fixed = {
        name: MASK if looks_secret(name, value) else value
        for name, value in Sensitive(sensitive).mask(revision.fields["fixedParams"]).items()
    }
    owner = {"customerUID": revision.customer_id, "openToAll": revision.is_open_to_all}
    return {**revision.fields, "fixedParams": fixed, **owner, "auth": revision.auth}
