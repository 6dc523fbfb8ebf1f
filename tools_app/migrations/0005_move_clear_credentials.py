"""Moves credentials that were stored in clear, in a header or a URL, into named secrets.

Each leaves a placeholder where it stood, in the tool and in all its revisions, so the tool and its
published versions send what they did before.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from django.apps.registry import Apps
from django.db import migrations, transaction
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.models import Q

from oktivo.connections.encryption import check_keys_open, decrypt, encrypt
from oktivo.core.credential_detection import replace_credentials, secret_names_for
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.origins import origin_of
from oktivo.core.redaction import Redactor

_SEARCHED = ("toolName", "displayName", "toolDescription", "baseUrl", "path")
# Masking a shorter value wherever it occurs would mangle the logs.
_SHORTEST_MASKED = 4


def move_clear_credentials(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    with transaction.atomic():
        has_moved = move_all(apps)
    if has_moved and schema_editor.connection.vendor == "sqlite":
        # Otherwise the old rows could still be read from the file's free pages.
        with schema_editor.connection.cursor() as cursor:
            cursor.execute("VACUUM")
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def move_all(apps: Apps) -> bool:
    holders = _Holders(apps)
    revisions = _rows(apps, "tools_app.Revision").values_list("tool_id", "fields")
    tool_ids = {tool_id for tool_id, fields in revisions.iterator() if _has_credential(fields)}
    servers = _rows(apps, "tools_app.McpServer").only(
        "url", "headers", "connection", "organization"
    )
    server_ids = [server.id for server in servers if _has_credential(_address(server))]
    if not tool_ids and not server_ids:
        return False
    # Sealing would otherwise make a new key in place of one that has been mislaid.
    check_keys_open(list(holders.connections.values_list("sealed_auth", flat=True)[:20]))

    # A server's tools share its address and its connection, so they are moved with it.
    groups: dict[str, list[Any]] = defaultdict(list, {each: [] for each in server_ids})
    for tool in _rows(apps, "tools_app.Tool").in_bulk(tool_ids).values():
        groups[tool.mcp_server_id or tool.id].append(tool)
    moved: dict[str, set[str]] = defaultdict(set)
    for owner_id, tools in groups.items():
        server = servers.filter(id=owner_id).first()
        organization_id = (server or tools[0]).organization_id
        moved[organization_id] |= holders.move(organization_id, server, tools)
    for organization_id, values in moved.items():
        ids = [t.id for g in groups.values() for t in g if t.organization_id == organization_id]
        logs = _rows(apps, "logs_app.CallLog").filter(organization_id=organization_id)
        # A draft is tested before its tool has an id.
        _mask_logs(logs.filter(Q(tool_id__in=ids) | Q(source="test")), values)
    return True


class _Holders:
    """Moves the credentials of one tool, or of one MCP server with its tools."""

    def __init__(self, apps: Apps) -> None:
        self.connections = _rows(apps, "connections.Connection")
        self.revisions = _rows(apps, "tools_app.Revision")

    def move(self, organization_id: str, server: Any, tools: list[Any]) -> set[str]:
        """Gives the values that it moved."""
        revisions = self.revisions.filter(tool__in=tools).order_by("-number")
        published = set(revisions.exclude(versions=None).values_list("id", flat=True))
        by_origin: dict[str, list[Any]] = defaultdict(list)
        if server:
            by_origin[origin_of(server.url)] = []
        for revision in revisions:
            by_origin[revision.origin].append(revision)
        by_id, values = {tool.id: tool for tool in tools}, set()
        for origin, history in by_origin.items():
            # A version sends its tool's live connection wherever that fits, so each needs them all.
            ids = [each.connection_id for each in (*history, *tools, *filter(None, [server]))]
            connections = self.connections.filter(id__in=[each for each in ids if each])
            fitting = [each for each in connections if not origin or origin in each.origins]
            secrets = _Secrets(decrypt(each.sealed_auth).get("secrets", {}) for each in fitting)
            own_server = server if server and origin_of(server.url) == origin else None
            if own_server:
                address = replace_credentials(_address(server), secrets.keep)
                server.url, server.headers = address["baseUrl"], address["headers"]
            current = {r.id for r in history if r.number == by_id[r.tool_id].revision}
            running = current | published
            for revision in sorted(history, key=lambda each: each.id not in running):
                keep = secrets.keep if revision.id in running else secrets.keep_newest
                revision.fields = replace_credentials(revision.fields, keep)
            if not secrets.seen:
                continue
            values |= secrets.seen
            owners = [*history, *filter(None, [own_server])]
            if bare := [each for each in owners if not each.connection_id]:
                fitting.append(self._add_connection(organization_id, origin))
                for each in bare:
                    each.connection_id = fitting[-1].id
            for connection in fitting:
                _add_secrets(connection, secrets.added)
            own = {each.id: each.public_auth for each in fitting if each.is_private}
            for revision in history:
                revision.auth = own.get(revision.connection_id, revision.auth)
                revision.save()
                if revision.id in current:
                    _follow(by_id[revision.tool_id], revision, fitting)
            if own_server:
                server.save()
        return values

    def _add_connection(self, organization_id: str, origin: str) -> Any:
        return self.connections.create(
            id=new_id("con"),
            organization_id=organization_id,
            is_private=True,
            origins=[origin] if origin else [],
            public_auth={"type": "none"},
            sealed_auth=encrypt({"type": "none"}),
        )


class _Secrets:
    """Names each value, clear of the named secrets that its connections have already."""

    def __init__(self, existing: Iterable[dict[str, str]]) -> None:
        self._existing = list(existing)
        self._newest: dict[str, str] = {}
        self.added: dict[str, str] = {}
        self.seen: set[str] = set()

    def keep(self, name: str, value: str) -> str:
        holders = (self.added, *self._existing)
        names = secret_names_for(name)
        secret = next(n for n in names if all(each.get(n, value) == value for each in holders))
        self.added[secret] = value
        self._newest.setdefault(name, secret)
        self.seen.add(value)
        return secret

    def keep_newest(self, name: str, value: str) -> str:
        """For a revision that nothing runs. A key that has been replaced since isn't kept."""
        self.seen.add(value)
        return self._newest.get(name) or self.keep(name, value)


def _add_secrets(connection: Any, added: dict[str, str]) -> None:
    auth = decrypt(connection.sealed_auth)
    secrets = {**auth.get("secrets", {}), **added}
    connection.sealed_auth = encrypt({**auth, "secrets": secrets})
    connection.public_auth = {**connection.public_auth, "secretNames": list(secrets)}
    connection.save()


def _follow(tool: Any, revision: Any, connections: list[Any]) -> None:
    tool.fields = revision.fields
    searched = " ".join(tool.fields[name] for name in _SEARCHED)
    tool.search_text = searched.casefold().replace("\0", " ")
    if any(each.id == revision.connection_id for each in connections):
        tool.connection_id = revision.connection_id
    tool.save()


def _mask_logs(logs: Any, values: set[str]) -> None:
    # An endpoint may have echoed a token without its scheme.
    tokens = {value.rpartition(" ")[2] for value in values}
    redactor = Redactor(values | tokens, shortest=_SHORTEST_MASKED)
    rows, last_id = logs.order_by("id").values_list("id", "detail"), ""
    while batch := list(rows.filter(id__gt=last_id)[:500]):
        for last_id, detail in batch:
            if (masked := redactor.json(detail)) != detail:
                logs.filter(id=last_id).update(detail=masked)


def _has_credential(fields: JsonObject) -> bool:
    return replace_credentials(fields, lambda *_: "moved") != fields


def _address(server: Any) -> JsonObject:
    return {"kind": "mcp", "baseUrl": server.url, "headers": server.headers}


def _rows(apps: Apps, model: str) -> Any:
    return apps.get_model(model)._default_manager.all()


class Migration(migrations.Migration):
    # SQLite can't vacuum inside a transaction.
    atomic = False

    dependencies = [
        ("connections", "0001_initial"),
        ("logs_app", "0001_initial"),
        ("tools_app", "0004_questioned_repeats"),
    ]

    operations = [migrations.RunPython(move_clear_credentials, migrations.RunPython.noop)]
