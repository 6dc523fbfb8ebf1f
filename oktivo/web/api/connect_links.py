from datetime import datetime

from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from oktivo.accounts.access import Scope
from oktivo.connections.connect_links import create_link
from oktivo.core.api_model import ReplyModel
from oktivo.web.api.base import ApiView, operation
from oktivo.web.one_time_links import connect_url


class ConnectLinkReply(ReplyModel):
    url: str = Field(description="Works once, with no account. It replaces any earlier link")
    expires_at: datetime


class ConnectLinkView(ApiView):
    @operation("Make a connect link", Scope.TOOLS_WRITE, reply=ConnectLinkReply, status=201)
    def post(self, request: Request, connection_id: str) -> Response:
        link, token = create_link(self.actor, connection_id=connection_id)
        url = connect_url(request, token)
        return self.reply(ConnectLinkReply.model_construct(url=url, expires_at=link.expires_at))
