from tests.support.tenants import data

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
