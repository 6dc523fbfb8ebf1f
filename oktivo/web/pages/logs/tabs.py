"""The tabs that the pages under /logs share."""

from typing import Any

from oktivo.web.pages.base import ActorRequest
from tools_app.actions.calls import list_waiting

_CALL_TABS = {
    "client": "Client Tool Logs",
    "webhook": "Webhook Logs",
    "mcp": "MCP Logs",
    "all": "All Calls",
}


def present_tabs(request: ActorRequest, tab: str) -> dict[str, Any]:
    """The tabs' links. A tab of calls passes its filters on to the others."""
    query = request.GET.copy()
    for name in list(query):
        if tab not in _CALL_TABS or name in ("after", "log") or not query[name]:
            del query[name]
    tabs = []
    for value, label in _CALL_TABS.items():
        query["type"] = value
        tabs.append((value, label, f"/logs?{query.urlencode()}"))
    return {"tab": tab, "call_tabs": tabs, "waiting": list_waiting(request.actor).count()}
