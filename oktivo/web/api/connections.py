from datetime import datetime
from typing import Literal

from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from oktivo.accounts.access import Scope
from oktivo.connections.actions import (
    ConnectionFields,
    create_connection,
)
from oktivo.connections.models import Connection
from oktivo.connections.selectors import get_connection, list_own_connections
from oktivo.connections.vault import UserSecret, delete_user_credential, put_user_credential
from oktivo.core.api_model import ReplyModel
from oktivo.core.auth import Auth
from oktivo.core.jsonvalue import JsonObject
from oktivo.web.api.base import ApiView, each, operation
from tools_app.actions.connections import change_connection, remove_connection, restore_secret


class ConnectionBody(ConnectionFields):
    auth: Auth


class ConnectionReply(ReplyModel, ConnectionFields):
    connection_id: str
    org_uid: str
    auth: JsonObject = Field(description="Without its secrets")
    status: Literal["ready", "needs_sign_in"]
    created_at: datetime
    updated_at: datetime


class UserCredentialReply(ReplyModel):
    name: str
    origins: list[str]


def present_connection(connection: Connection) -> ConnectionReply:
    return ConnectionReply.model_construct(
        connection_id=connection.id,
        name=connection.name,
        origins=connection.origins,
        base_url=connection.base_url or None,
        auth=connection.public_auth,
        status="needs_sign_in" if connection.needs_sign_in else "ready",
        org_uid=connection.organization_id,
        customer_uid=connection.customer_id,
        created_at=connection.created_at,
        updated_at=connection.updated_at,
    )


class ConnectionsView(ApiView):
    @operation("List connections", Scope.TOOLS_READ, reply=ConnectionReply, is_paged=True)
    def get(self, request: Request) -> Response:
        return self.page(list_own_connections(self.actor), each(present_connection))

    @operation(
        "Add a connection",
        Scope.TOOLS_WRITE,
        body=ConnectionBody,
        reply=ConnectionReply,
        status=201,
    )
    def post(self, request: Request) -> Response:
        return self.reply(present_connection(create_connection(self.actor, fields=self.fields)))


class ConnectionView(ApiView):
    @operation("Get a connection", Scope.TOOLS_READ, reply=ConnectionReply)
    def get(self, request: Request, connection_id: str) -> Response:
        return self.reply(present_connection(get_connection(self.actor, connection_id)))

    @operation(
        "Update a connection",
        Scope.TOOLS_WRITE,
        body=ConnectionBody,
        is_partial=True,
        reply=ConnectionReply,
    )
    def put(self, request: Request, connection_id: str) -> Response:
        connection = change_connection(self.actor, connection_id=connection_id, changes=self.fields)
        return self.reply(present_connection(connection))

    patch = put

    @operation("Delete a connection", Scope.TOOLS_WRITE)
    def delete(self, request: Request, connection_id: str) -> Response:
        remove_connection(self.actor, connection_id=connection_id)
        return self.reply(None)


class RestoreSecretView(ApiView):
    @operation("Undo a replaced secret, within a day", Scope.TOOLS_WRITE, reply=ConnectionReply)
    def post(self, request: Request, connection_id: str) -> Response:
        connection = restore_secret(self.actor, connection_id=connection_id)
        return self.reply(present_connection(connection))


class UserCredentialView(ApiView):
    @operation(
        "Store an end user's credential",
        Scope.AGENTS_WRITE,
        body=UserSecret,
        reply=UserCredentialReply,
    )
    def put(self, request: Request, **address: str) -> Response:
        credential = put_user_credential(self.actor, fields=self.fields, **address)
        return self.reply(
            UserCredentialReply.model_construct(name=credential.name, origins=credential.origins)
        )

    @operation("Delete an end user's credential", Scope.AGENTS_WRITE)
    def delete(self, request: Request, **address: str) -> Response:
        delete_user_credential(self.actor, **address)
        return self.reply(None)
