"""Where an agent or a connection's user is listed, a person can tell which one it is."""

from tests.remote_mcp.scripted import Scripted, add_server
from tests.tenants import data


def test_agents_of_one_name_are_told_apart_by_their_customers(site, tenant, api, agent):
    api.add_agent(customerUID=tenant.add_customer("Hill Clinic").id)
    for path in ("/playground", "/settings/keys/new", "/logs"):
        shown = site.get(path).text
        assert ">Front desk · Harbour Clinic<" in shown, path
        assert ">Front desk · Hill Clinic<" in shown, path


def test_a_connection_links_to_every_kind_of_thing_that_uses_it(site, api):
    with Scripted() as remote:
        fields = {"name": "CRM", "origins": [remote.url], "auth": {"type": "bearer", "token": "t"}}
        uses = {"connectionId": data(api.post("/connections", json=fields))["connectionId"]}
        server = add_server(api, remote.url, tools=[], **uses)["serverId"]
    agent = api.add_agent(model={"name": "m", "baseUrl": remote.url, **uses})
    tool = api.add_tool(remote.url, **uses)["toolId"]
    shown = site.get("/integrations").text
    for url in (f"/tools/edit/mcp?id={server}", f"/agents/{agent}", f"/tools/{tool}"):
        assert f'href="{url}"' in shown
