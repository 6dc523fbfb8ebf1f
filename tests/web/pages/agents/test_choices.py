"""Where an agent or a connection's user is listed, a person can tell which one it is."""

import re

from tests.support.mcp_server import Scripted, add_server
from tests.support.tenants import data


def test_agents_of_one_name_are_told_apart_by_their_customers(site, tenant, api, agent):
    api.add_agent(customerUID=tenant.add_customer("Hill Clinic").id)
    for path in ("/playground", "/settings/keys/new", "/logs"):
        shown = site.get(path).text
        assert ">Front desk · Harbour Clinic<" in shown, path
        assert ">Front desk · Hill Clinic<" in shown, path


def test_a_servers_tools_are_offered_to_the_agents_that_can_take_them(site, tenant, api, agent):
    hill, bare = tenant.add_customer("Hill Clinic"), tenant.add_customer("Bare", features=())
    api.add_agent(name="<Ward>", customerUID=hill.id)
    api.add_agent(customerUID=bare.id)

    def offered(**owner):
        with Scripted() as remote:
            server = add_server(api, remote.url, tools=[], **owner)["serverId"]
        shown = site.get(f"/tools/edit/mcp?id={server}").text
        return set(re.findall(r'name="agents".*?<span>(.*?)<small>(.*?)</small>', shown))

    assert offered() == {("Front desk", "Harbour Clinic"), ("&lt;Ward&gt;", "Hill Clinic")}
    assert offered(customerUID=hill.id) == {("&lt;Ward&gt;", "")}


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
