"""The overview says whose tool is failing."""

from tests.support.browser import Site


def test_a_failing_tool_names_its_customers_to_those_who_see_several(
    server, tenant, site, api, agent, endpoint
):
    tool = api.add_tool(endpoint.url, agent, method="GET", openToAll=True)["toolId"]
    endpoint.reply(status=503)
    api.invoke(agent)
    assert "for Harbour Clinic · The endpoint answered" in site.get("/").text

    hill = tenant.add_customer()
    api.add_agent(customerUID=hill.id, linkedToolIds=[tool])
    assert "for 2 customers · " in site.get("/").text

    with Site(server, tenant.add_user("editor", tenant.customer)) as member:
        shown = member.get("/").text
    assert ">Failing<" in shown
    assert "2 customers" not in shown
