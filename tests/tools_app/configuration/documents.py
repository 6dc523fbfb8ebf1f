from oktivo.accounts.models import AuditEntry
from tests.support.tenants import data, schema

SECRET = "sk_live_4f9a8b7c6d5e4f3a2b1c"


def export(api):
    return data(api.get("/config"))


def apply(api, config, **options):
    return data(api.post("/config/apply", json={"config": config, **options}))


def changes(api, config, **options):
    return [(c["action"], c["kind"], c["name"]) for c in apply(api, config, **options)["changes"]]


def refusal(api, config, status=400, **options):
    response = api.post("/config/apply", json={"config": config, **options})
    assert response.status_code == status, response.text
    return response.json()["errors"]


def audit(tenant):
    rows = AuditEntry.unscoped.filter(organization=tenant.organization).order_by("id")
    return list(rows.values_list("action", flat=True))


def tool(name, url=None, **fields):
    return {
        "toolName": name,
        "toolDescription": "Does it",
        **({"baseUrl": url} if url else {}),
        **fields,
    }


def clinic(url):
    """Of a customer named Hill."""
    book = tool(
        "book",
        connectionSlot="pms",
        path="/book",
        parameterSchema=schema("day", day="string"),
        maxCallsPerCaller={"calls": 3, "hours": 24},
    )
    own = {"type": "api_key", "token": f"{SECRET}2", "secrets": {"pin": f"{SECRET}3"}}
    key = {"type": "bearer", "token": SECRET}
    return {
        "customers": [{"name": "Hill"}],
        "connections": [{"name": "PMS", "customer": "Hill", "baseUrl": url, "auth": key}],
        "sharedTools": [
            tool("cancel", url, parent="book", customer="Hill", connection="PMS"),
            book,
        ],
        "agents": [
            {
                "name": "Desk",
                "customer": "Hill",
                "instructions": "Be kind.\nBe brief.",
                "variables": {"branch": "north", "api_key": f"{SECRET}4"},
                "connections": {"pms": "PMS"},
                "linkedTools": ["book", "cancel"],
                "tools": [tool("hours", url, method="GET", auth=own)],
            }
        ],
    }


def agent_id(api, name="Desk"):
    return next(each["agentId"] for each in data(api.get("/agents")) if each["name"] == name)
