"""Every page, with the addresses that reach it."""

import re
from typing import NamedTuple

from django.urls import URLResolver, get_resolver

from oktivo.web.pages.base import PageRules
from tools_app.packs.catalog import PACKS

# With no id in the address, these show the asker's own things.
OWN_THINGS = {
    "/integrations/new/preset",
    *("/", "/logout", "/password", "/playground", "/agents", "/agents/new"),
    *("/tools", "/tool-library", "/tools/deleted", "/tools/import/openapi"),
    *("/tools/new/client", "/tools/new/webhook", "/tools/new/mcp"),
    *(f"/tools/packs/{slug}" for slug in PACKS),
    *("/logs", "/logs/attention", "/logs/audit", "/logs/export"),
    *("/integrations", "/integrations/new", "/settings", "/settings/customers/new"),
    "/settings/customers/from-agent",
    *("/settings/configuration", "/settings/configuration/export"),
    *("/settings/users", "/settings/users/new", "/settings/keys", "/settings/keys/new"),
    *("/second-factor", "/settings/sign-in"),
    *("/settings/signing", "/settings/signing/rotate", "/settings/alerts"),
    *("/superadmin", "/superadmin/migration", "/superadmin/organizations/new"),
}
# These take their subject from the query.
QUERIES = {
    "/logs/figures": "agentId={agent_id}",
    "/agents/{agent_id}/slots/new": "slot=pms",
    "/settings/customers/from-agent": "agent={agent_id}",
    "/playground": "agent={agent_id}",
    "/tools/new/client": "agent={agent_id}",
    "/tools/new/webhook": "agent={agent_id}&inline=1",
    "/tools/edit/client": "id={tool_id}",
    "/tools/edit/webhook": "id={inline_id}",
    "/tools/edit/mcp": "id={server_id}",
    "/tools/edit/mcp/connection": "id={server_id}",
    "/tools/edit/mcp/sync": "id={server_id}",
    "/tools/edit/mcp/restore": "id={server_id}",
    "/tools/edit/mcp/delete": "id={server_id}",
}
# Here an id only narrows or fills in the asker's own page, so a stranger gets that, without ours.
FILTERS = [
    *(f"/logs?{name}={{log_id}}" for name in ("q", "log")),
    *(f"{path}?agentId={{agent_id}}" for path in ("/logs", "/logs/export")),
    *(f"{path}?toolId={{tool_id}}" for path in ("/logs", "/logs/export")),
    "/logs?conversationId=c",
    "/logs/audit?q={tool_id}",
    "/agents?q={agent_id}",
    *(f"/tools/new/{family}?draft={{wizard_id}}" for family in ("client", "webhook")),
    "/tools/edit/client?id={own_tool_id}&draft={wizard_id}",
    "/agents/{own_agent_id}/tools/library?tool={spare_id}",
]


class Page(NamedTuple):
    method: str
    address: str
    rules: PageRules


def list_views(patterns, prefix="/"):
    for each in patterns:
        path = prefix + re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", str(each.pattern))
        if not isinstance(each, URLResolver):
            yield path, each.callback
        elif not path.startswith("/api/"):
            yield from list_views(each.url_patterns, path)


def list_pages():
    for path, view in list_views(get_resolver().url_patterns):
        addresses = [f"{path}?{QUERIES[path]}"] if path in QUERIES else []
        if path in OWN_THINGS or not addresses:
            addresses.append(path)
        for address in addresses:
            yield from (Page(method, address, view.rules) for method in view.rules.methods)


PAGES = list(list_pages())
