"""What stays behind when an agent is copied for another customer."""

from tests.support.tenants import data
from tests.support.tools import change
from tools_app.models import Tool


def test_a_copy_takes_no_key_and_no_address_of_the_first_customer(
    tenant, api, agent, endpoint, model
):
    change(api, agent, model=model.fields(api))
    api.add_tool(endpoint.url, agentId=agent, fixedParams={"password": "hunter2hunter2"})
    old = api.add_tool(endpoint.url, agentId=agent, toolName="move")
    # Saving would move it to a named secret, but a tool stored earlier may hold one.
    stored = Tool.unscoped.get(id=old["toolId"])
    stored.fields["fixedParams"] = {"password": "hunter2hunter2"}
    stored.save()
    member = tenant.signed_in(tenant.add_user("editor"))
    change(member, agent, toolCallbackUrl=endpoint.url)
    member.add_tool(endpoint.url, agentId=agent, toolName="cancel")

    body = {"name": "Hill", "copyOf": agent, "customerUID": tenant.add_customer().id}
    copied = api.post("/agents", json=body)
    copy = data(copied)
    assert not copy["model"]["connectionId"]
    assert not copy["toolCallbackUrl"]
    assert "book is switched off: its credential wasn't copied" in copied.text
    assert "move wasn't copied: its request holds a credential" in copied.text
    assert "cancel is switched off" in copied.text
    assert not any(api.invoke(copy["agentId"], toolName=n)["success"] for n in ("book", "cancel"))
    assert not endpoint.requests

    # Nor does the address get there by way of a copy at home.
    body["copyOf"] = api.add_agent(name="Twin", copyOf=agent)
    assert not data(api.post("/agents", json=body | {"name": "Hill 2"}))["toolCallbackUrl"]
