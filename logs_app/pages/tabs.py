"""The tabs that the pages under /logs share."""

from datetime import timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from oktivo.accounts.access import Actor
from oktivo.web.pages import ActorRequest
from tools_app.actions.calls import list_unsettled
from tools_app.models import Claim

_CALL_TABS = {
    "client": "Client Tool Logs",
    "webhook": "Webhook Logs",
    "mcp": "MCP Logs",
    "all": "All Calls",
}
# Past its deadline by this much, a running write reads as unknown.
_OVERDUE = timedelta(seconds=1)


def present_tabs(request: ActorRequest, tab: str) -> dict[str, Any]:
    """A tab of calls hands its filters on to the others."""
    query = request.GET.copy()
    for name in list(query):
        if tab not in _CALL_TABS or name in ("after", "log") or not query[name]:
            del query[name]
    tabs = []
    for value, label in _CALL_TABS.items():
        query["type"] = value
        tabs.append((value, label, f"/logs?{query.urlencode()}"))
    return {"tab": tab, "call_tabs": tabs, "waiting": list_waiting(request.actor).count()}


def list_waiting(actor: Actor) -> QuerySet[Claim]:
    """The calls that wait for a person: those that are held, and writes of unknown outcome."""
    now = timezone.now()
    return list_unsettled(actor).filter(
        Q(state="held", ends_at__gte=now)
        | Q(state="unknown")
        | Q(state="running", ends_at__lt=now - _OVERDUE)
    )
