"""Steps that import a changed OpenAPI document."""

from tests.support.openapi_files import list_sync_ids, operation, start_import
from tests.support.tenants import data, schema
from tests.system.stateful.model import NO_TRESPASS, require
from tests.system.stateful.steps import shared_tools, step

KEPT = ("toolName", "isActive", "customerUID", "connectionId", "auth", "baseUrl", "readBack")
KEPT += ("effect", "requiresConfirmation", "repeatWindowMs", "maxCallsPerConversation")


def requests(agency):
    return [tool for tool in shared_tools(agency) if tool.design.kind == "request"]


@step(1.5, requests)
def sync_a_document(agency):
    """Its operation gains a parameter, and may then be dropped and brought back."""
    tool = agency.pick(requests(agency))
    person = agency.pick(each for each in agency.people if each.site and each.can_write)
    person = person if person.sees(tool) else agency.admin
    before = agency.admin.api.get(tool.route).json().get("data")
    if not before:
        return
    agency.say(person, f"imports a changed document for {tool.label}")
    mark, extra = tool.design.mark, agency.pick(["note", "desk"])
    taken = schema("slot", slot="string", card_number="string", **{extra: "string"})
    body = {"required": True, "content": {"application/json": {"schema": taken}}}
    own = operation(before["toolName"], summary=mark, requestBody=body)
    offered = {f"/{mark}/a": {"post": own}}
    for paths in agency.pick([[offered], [offered, {}, offered]]):
        content = {
            "openapi": "3.1.0",
            "info": {"title": mark},
            "servers": [{"url": agency.endpoint.url}],
            "paths": {"/ping": {"get": {}}, **paths},
        }
        address = start_import(person.site, content)
        for sync_id in list_sync_ids(person.site, address):
            person.site.post(address, data={"accept": sync_id})
    after = data(agency.admin.api.get(tool.route))
    assert [after[name] for name in KEPT] == [before[name] for name in KEPT]
    if after["revision"] != before["revision"]:
        require(person.acts_for(tool.customer), NO_TRESPASS, "it changed another's tool")
        agency.story[-1] += ", which followed"
        tool.design.was_saved_by_admin |= not person.customer
