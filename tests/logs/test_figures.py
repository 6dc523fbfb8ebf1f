def test_an_agents_figures_are_right_the_moment_after_a_call(site, api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    api.invoke(agent)
    endpoint.reply(status=404)
    api.invoke(agent)
    shown = site.get("/logs/figures", params={"agentId": agent}, headers={"HX-Request": "true"})
    assert "<strong>50%</strong>" in shown.text
    assert "The endpoint answered with an error" in shown.text
