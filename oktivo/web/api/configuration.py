from rest_framework.request import Request
from rest_framework.response import Response

from oktivo.accounts.access import Scope
from oktivo.core.api_model import ApiModel
from oktivo.core.config_document import ConfigDocument
from oktivo.core.jsonvalue import JsonObject
from oktivo.db.pacing import paced
from oktivo.web.api.base import ApiView, operation
from tools_app.configuration.apply import ApplyResult, apply_config
from tools_app.configuration.export import export_config


class ApplyBody(ApiModel):
    config: JsonObject
    dry_run: bool = False
    prune: bool = False


class ConfigView(ApiView):
    @operation("Export the configuration", Scope.TOOLS_READ, reply=ConfigDocument)
    def get(self, request: Request) -> Response:
        # Lists would be written in one call, which keeps the interpreter from live calls.
        config = export_config(self.actor)
        return self.reply({name: paced(entries) for name, entries in config.items()})


class ApplyView(ApiView):
    @operation("Apply a configuration", Scope.TOOLS_WRITE, body=ApplyBody, reply=ApplyResult)
    def post(self, request: Request) -> Response:
        body = ApplyBody.parse(self.fields)
        result = apply_config(self.actor, body.config, dry_run=body.dry_run, prune=body.prune)
        return self.reply(result)
