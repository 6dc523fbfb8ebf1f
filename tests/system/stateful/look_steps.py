"""Steps that only open a page or a route."""

from contextlib import suppress

from oktivo.web.api import urls
from tests.support.pages import FILTERS, PAGES, list_views
from tests.system.stateful.steps import step

ADDRESSES = [
    *(("site", page.address) for page in PAGES if page.method == "GET"),
    *(("site", address) for address in FILTERS),
    *(
        ("api", path)
        for path, view in list_views(urls.urlpatterns)
        if hasattr(getattr(view, "view_class", None), "get") and not path.startswith("/internal")
    ),
    ("api", "/signing-secret?customerUID={customer_id}"),
    ("api", "/dynamic-tool-logs?customerUID={customer_id}"),
]
LISTS = {
    "site": ("/", "/tools", "/tools/deleted", "/logs/attention", "/logs/audit", "/logs/export"),
    "api": ("/shared-tools?includeInactive=true", "/dynamic-tools", "/dynamic-tool-logs"),
}


@step(12, lambda agency: agency.tools and agency.logs)
def look(agency):
    """At any page or route, about anyone's things."""
    tool, agent = agency.pick(agency.tools), agency.pick(agency.agents)
    ids = {
        "tool_id": tool.id,
        "inline_id": tool.id,
        "spare_id": tool.id,
        "agent_id": agent.id,
        "own_agent_id": agent.id,
        "customer_id": agent.customer,
        "log_id": agency.pick(agency.logs),
    }
    if agency.connections:
        ids["connection_id"] = agency.pick(agency.connections)[0]
    known = []
    for client, address in ADDRESSES:
        with suppress(KeyError):
            known.append((client, address.format(**ids)))
    client, address = agency.pick(known)
    person = agency.pick(each for each in agency.people if getattr(each, client))
    agency.say(person, f"opens {address}")
    response = getattr(person, client).get(address, follow_redirects=True)
    is_about_tool = tool.id in address.partition("?")[0] and agent.id not in address
    agency.went_through(response, not is_about_tool or person.sees(tool))


def look_everywhere(agency):
    """Ends each run: the lists that show everything, as the admin and as each customer."""
    for person in agency.people:
        if person.site and person.can_write:
            agency.say(person, "opens every list")
            for client, addresses in LISTS.items():
                for address in addresses:
                    getattr(person, client).get(address).raise_for_status()
