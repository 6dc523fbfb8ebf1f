"""Applies a document, all or nothing."""

from contextlib import suppress

from django.db import connection, transaction

from oktivo.accounts.access import Actor, Scope
from oktivo.accounts.audit import action
from oktivo.accounts.models import AuditEntry
from oktivo.accounts.selectors import get_organization
from oktivo.core.api_model import ApiModel
from oktivo.core.config_document import ConfigDocument
from oktivo.core.errors import Conflict
from oktivo.core.jsonvalue import JsonObject
from oktivo.db.pacing import pause_after, postpone_long_collections
from oktivo.db.rehearsal import Script, rehearse
from tools_app.configuration.changes import ConfigChange, compare_states, read_states
from tools_app.configuration.inventory import Inventory
from tools_app.configuration.writer import ApplyOptions, DocumentWriter, ListingsNeeded, located
from tools_app.mcp_servers.discovery import fetch_listing

_ATTEMPTS = 3


class ApplyResult(ApiModel):
    changes: list[ConfigChange]
    warnings: list[str]


class _Overtaken(Exception):
    """Someone saved something between the rehearsal and the write."""


@postpone_long_collections()
def apply_config(
    actor: Actor,
    config: JsonObject,
    *,
    dry_run: bool = False,
    prune: bool = False,
    revision: int | None = None,
) -> ApplyResult:
    """Call it outside a transaction. A refusal's `errors` are by path, as in `agents.0.name`.

    Given the organization's `revision` at a preview, it is refused if anything was saved since.
    """
    actor.require(Scope.TOOLS_WRITE)
    document, options = ConfigDocument.parse(config), ApplyOptions(prune, revision)
    if document.agents:
        actor.require(Scope.AGENTS_WRITE)
    attempt = _rehearse_and_write if connection.vendor == "sqlite" else _write_in_place
    for _ in range(_ATTEMPTS + 1):
        try:
            with suppress(_Overtaken):
                return attempt(actor, document, options, dry_run)
        except ListingsNeeded as needed:
            # No transaction is open while a server is asked.
            for path, plan in needed.plans.items():
                with located(path):
                    options.listings[path] = fetch_listing(plan)
    raise Conflict("Others kept saving changes meanwhile, so nothing was applied. Try again")


def _rehearse_and_write(
    actor: Actor, document: ConfigDocument, options: ApplyOptions, dry_run: bool
) -> ApplyResult:
    """Live calls wait for SQLite's one write lock, so it is held only to repeat the statements."""
    with rehearse(actor.organization_id, unread=[AuditEntry]) as script:
        revision = get_organization(actor).revision
        result = _write(actor, document, options)
    if result.changes and not dry_run:
        with pause_after():
            _perform(actor, script, revision)
    return result


@action
def _perform(actor: Actor, script: Script, revision: int) -> None:
    if get_organization(actor).revision != revision:
        raise _Overtaken
    script.perform()


@action
def _write_in_place(
    actor: Actor, document: ConfigDocument, options: ApplyOptions, dry_run: bool
) -> ApplyResult:
    """On PostgreSQL, calls don't wait for the rows that this locks."""
    result = _write(actor, document, options)
    transaction.set_rollback(dry_run or not result.changes)
    return result


def _write(actor: Actor, document: ConfigDocument, options: ApplyOptions) -> ApplyResult:
    if options.revision not in (None, get_organization(actor).revision):
        raise Conflict("Someone has saved a change since this preview. Preview the file again")
    things = Inventory(actor)
    before = read_states(things)
    writer = DocumentWriter(things, before, options)
    writer.write(document)
    changes = compare_states(before, read_states(Inventory(actor), before))
    return ApplyResult.model_construct(
        changes=changes, warnings=list(dict.fromkeys(writer.warnings))
    )
