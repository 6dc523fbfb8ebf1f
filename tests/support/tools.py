"""Changes to tools and agents, through the API."""

import time

from tests.support.tenants import INTERNAL, data

TOKEN, NEW_TOKEN = "tok-first-12345", "tok-second-67890"


def bearer(token=TOKEN):
    return {"type": "bearer", "token": token}


def route(tool):
    return f"/{'shared' if tool['isShared'] else 'dynamic'}-tools/{tool['toolId']}"


def edit(api, tool, **changes):
    return data(api.patch(route(tool), json=changes))


def add_connection(api, *origins, token=TOKEN, **fields):
    connection = {"name": "Diary", "origins": origins, "auth": bearer(token), **fields}
    return data(api.post("/connections", json=connection))["connectionId"]


def linked(api, agent):
    return data(api.get(f"/agents/{agent}"))["linkedToolIds"]


def sent_token(api, agent, endpoint):
    """Makes a call, and gives the credential that reached the endpoint."""
    before = len(endpoint.requests)
    assert api.invoke(agent)["success"]
    [request] = endpoint.requests[before:]
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


START = "/internal/scripts/migrate-shared-tools"
STATUS = "/internal/scripts/migration/shared-tools/status"


def migrate(api, **body):
    started = api.post(START, json=body, headers=INTERNAL)
    assert data(started, 202)["state"] == "running"
    while (status := data(api.get(STATUS, headers=INTERNAL)))["state"] == "running":
        time.sleep(0.02)
    assert (status["state"], status["done"]) == ("completed", status["total"])
    return status


def restore(api, tool, **body):
    return api.post(f"{route(tool)}/restore", json=body)


def publish(api, agent):
    return data(api.post(f"/agents/{agent}/versions"), 201)


def change(api, agent, **changes):
    return data(api.patch(f"/agents/{agent}", json=changes))


def freeze(api, agent):
    change(api, agent, liveVersion=publish(api, agent)["version"])
