"""Remote MCP servers. The tools picked from one are under `/shared-tools`, like any other."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from oktivo.accounts.access import Actor
from oktivo.core.api_model import ApiModel, Name, ReplyModel
from oktivo.core.auth import NO_AUTH, Auth
from oktivo.core.jsonvalue import JsonObject
from oktivo.web.api.base import ApiView
from oktivo.web.api.tools import reading, writing
from tools_app.credentials import credential_of
from tools_app.mcp_servers.actions import (
    accept_sync,
    delete_server,
    register_server,
    restore_server_secret,
    sync_server,
    update_server,
)
from tools_app.mcp_servers.changes import Offer, list_offers
from tools_app.mcp_servers.selectors import get_server, list_servers
from tools_app.mcp_servers.validation import ServerFields, settings_of
from tools_app.models import McpServer, Tool
from tools_app.selectors import list_tools
from tools_app.sync.changes import Sync


class ServerBody(ServerFields):
    auth: Auth = NO_AUTH


class ServerReply(ReplyModel, ServerFields):
    server_id: str
    org_uid: str
    auth: JsonObject = Field(description="Without its secrets")
    protocol_version: str
    offers: list[Offer]
    synced_at: datetime
    created_at: datetime
    updated_at: datetime


class SyncBody(ApiModel):
    accept: Name | None = Field(None, description="The syncId of the changes to apply")


class ServersView(ApiView):
    @reading("List MCP servers", reply=ServerReply, is_paged=True)
    def get(self, request: Request) -> Response:
        return self.page(list_servers(self.actor), lambda rows: _present(self.actor, rows))

    @writing("Test an MCP server, and register it", body=ServerBody, reply=ServerReply, status=201)
    def post(self, request: Request) -> Response:
        return self.reply(*_present(self.actor, [register_server(self.actor, fields=self.fields)]))


class ServerView(ApiView):
    @reading("Get an MCP server", reply=ServerReply)
    def get(self, request: Request, server_id: str) -> Response:
        return self.reply(*_present(self.actor, [get_server(self.actor, server_id)]))

    @writing("Update an MCP server", body=ServerBody, is_partial=True, reply=ServerReply)
    def put(self, request: Request, server_id: str) -> Response:
        server = update_server(self.actor, server_id=server_id, changes=self.fields)
        return self.reply(*_present(self.actor, [server]))

    patch = put

    @writing("Delete an MCP server and its tools")
    def delete(self, request: Request, server_id: str) -> Response:
        delete_server(self.actor, server_id=server_id)
        return self.reply(None)


class RestoreServerSecretView(ApiView):
    @writing("Undo an MCP server's replaced secret, within a day", reply=ServerReply)
    def post(self, request: Request, server_id: str) -> Response:
        server = restore_server_secret(self.actor, server_id=server_id)
        return self.reply(*_present(self.actor, [server]))


class SyncView(ApiView):
    @writing("See what changed on an MCP server, or accept that", body=SyncBody, reply=Sync)
    def post(self, request: Request, server_id: str) -> Response:
        if sync_id := SyncBody.parse(self.fields).accept:
            sync = accept_sync(self.actor, server_id=server_id, sync_id=sync_id)
        else:
            sync = sync_server(self.actor, server_id=server_id)
        return self.reply(sync)


def _present(actor: Actor, servers: Sequence[McpServer]) -> list[ServerReply]:
    picked: dict[str | None, list[Tool]] = {server.id: [] for server in servers}
    for tool in list_tools(actor).filter(mcp_server__in=servers).order_by("id"):
        picked[tool.mcp_server_id].append(tool)
    return [
        ServerReply.model_construct(
            **settings_of(server),
            **credential_of(server),
            server_id=server.id,
            org_uid=server.organization_id,
            protocol_version=server.protocol_version,
            tools=tuple(dict.fromkeys(tool.fields["mcp"]["name"] for tool in picked[server.id])),
            offers=list_offers(actor, server, picked[server.id]),
            synced_at=server.synced_at,
            created_at=server.created_at,
            updated_at=server.updated_at,
        )
        for server in servers
    ]
