"""Applies a document, all or nothing."""

from django.db import transaction

from oktivo.accounts.access import Actor, Scope
from oktivo.accounts.audit import bulk_action
from oktivo.accounts.selectors import get_organization
from oktivo.core.api_model import ApiModel
from oktivo.core.config_document import ConfigDocument
from oktivo.core.errors import Conflict
from oktivo.core.jsonvalue import JsonObject
from oktivo.db.pacing import postpone_long_collections
from tools_app.configuration.changes import ConfigChange, compare_states, read_states
from tools_app.configuration.inventory import Inventory
from tools_app.configuration.writer import ApplyOptions, DocumentWriter, ListingsNeeded, located
from tools_app.mcp_servers.discovery import fetch_listing

_ATTEMPTS = 4


class ApplyResult(ApiModel):
    changes: list[ConfigChange]
    warnings: list[str]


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
    document, options = ConfigDocument.parse(config), ApplyOptions(dry_run, prune, revision)
    if document.agents:
        actor.require(Scope.AGENTS_WRITE)
    for _ in range(_ATTEMPTS):
        try:
            return _write(actor, document, options)
        except ListingsNeeded as needed:
            # No transaction is open while a server is asked.
            for path, plan in needed.plans.items():
                with located(path):
                    options.listings[path] = fetch_listing(plan)
    raise Conflict("Others kept changing MCP servers meanwhile, so nothing was applied. Try again")


@bulk_action(is_unbounded=True)
def _write(actor: Actor, document: ConfigDocument, options: ApplyOptions) -> ApplyResult:
    if options.revision not in (None, get_organization(actor).revision):
        raise Conflict("Someone has saved a change since this preview. Preview the file again")
    things = Inventory(actor)
    before = read_states(things)
    writer = DocumentWriter(things, before, options)
    writer.write(document)
    changes = compare_states(before, read_states(Inventory(actor, things), before))
    transaction.set_rollback(options.dry_run or not changes)
    return ApplyResult.model_construct(
        changes=changes, warnings=list(dict.fromkeys(writer.warnings))
    )
