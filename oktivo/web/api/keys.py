from datetime import datetime

from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from agents_app.actions import create_agent_key
from agents_app.selectors import get_agent
from oktivo.accounts.access import Scope
from oktivo.accounts.actions import create_key, revoke_key
from oktivo.accounts.models import ApiKey
from oktivo.accounts.selectors import list_keys
from oktivo.core.api_model import ApiModel, Name, ReplyModel
from oktivo.core.errors import Invalid
from oktivo.web.api.base import ApiView, each, operation


class KeyBody(ApiModel):
    name: Name
    scopes: list[Scope] = Field(description="Among those of whoever asks")
    customer_uid: Name | None = None
    agent_id: Name | None = None


class KeyReply(ReplyModel, KeyBody):
    key_id: str
    hint: str = Field(description="The key's last characters")
    created_at: datetime
    api_key: str = Field(default="", description="Given only when it is made")


def _present(key: ApiKey) -> KeyReply:
    return KeyReply.model_construct(
        key_id=key.id,
        name=key.name,
        scopes=key.scopes,
        customer_uid=key.customer_id,
        agent_id=key.agent_id,
        hint=key.hint,
        created_at=key.created_at,
    )


class KeysView(ApiView):
    @operation("List API keys", Scope.ORG_MANAGE, reply=KeyReply, is_paged=True)
    def get(self, request: Request) -> Response:
        return self.page(list_keys(self.actor).filter(revoked_at=None), each(_present))

    @operation("Create an API key", Scope.ORG_MANAGE, body=KeyBody, reply=KeyReply, status=201)
    def post(self, request: Request) -> Response:
        actor, body = self.actor, KeyBody.parse(self.fields)
        name, scopes = body.name, body.scopes
        if not body.agent_id:
            key, token = create_key(actor, name=name, scopes=scopes, customer_id=body.customer_uid)
        elif body.customer_uid in (None, get_agent(actor, body.agent_id).customer_id):
            key, token = create_agent_key(actor, agent_id=body.agent_id, name=name, scopes=scopes)
        else:
            raise Invalid.about("customerUID", "That agent belongs to another customer")
        return self.reply(_present(key).model_copy(update={"api_key": token}))


class KeyView(ApiView):
    @operation("Revoke an API key", Scope.ORG_MANAGE)
    def delete(self, request: Request, key_id: str) -> Response:
        revoke_key(self.actor, key_id=key_id)
        return self.reply(None)
