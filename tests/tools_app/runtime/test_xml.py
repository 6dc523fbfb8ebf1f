"""XML and SOAP replies are data to a tool's rules, and text to a tool that has none."""

import html
import json
import re

import pytest

from tests.support.servers import wait_for
from tests.support.wizard import BASICS, Wizard

XML = {"Content-Type": "text/xml"}
VISIT = '<n:Visit xmlns:n="urn:v" id="V-1" pin="48"><n:name>Zoë</n:name><n:age>61</n:age></n:Visit>'
OLD_FAULT = "<faultcode>s:{}</faultcode><faultstring>Slot taken</faultstring>"
NEW_FAULT = (
    "<s:Code><s:Value>s:Sender</s:Value></s:Code>"
    '<s:Reason><s:Text xml:lang="en">Slot taken</s:Text></s:Reason>'
)


def envelope(body):
    return f'<s:Envelope xmlns:s="urn:soap"><s:Body>{body}</s:Body></s:Envelope>'


@pytest.fixture
def call(api, agent, endpoint):
    def call(body, status=200, **fields):
        endpoint.reply(body=body, status=status, headers=XML)
        api.add_tool(endpoint.url, agent, **fields)
        return api.invoke(agent, conversationId="c")

    return call


def test_a_tool_with_no_rules_gets_the_text_and_its_log_hides_what_is_sensitive(call, api):
    result = call(VISIT, sensitiveParams=["age"])
    assert result["result"] == VISIT
    log = api.log(result)
    masked = {"Visit": {"@id": "V-1", "@pin": "[redacted]", "name": "Zoë", "age": "[redacted]"}}
    assert log["response"]["body"] == log["result"] == masked


def test_fields_are_picked_and_saved_in_the_prologs_encoding(call, api, agent, endpoint):
    body = f'<?xml version="1.0" encoding="ISO-8859-1"?>{envelope(VISIT)}'.encode("latin-1")
    picked, saved = {"name": "Envelope.Body.Visit.name"}, {"visit": 'Envelope.Body.Visit."@id"'}
    assert call(body, responseFields=picked, saveFields=saved)["result"] == {"name": "Zoë"}
    api.add_tool(endpoint.url, agent, toolName="cancel", path="/{{saved.visit}}")
    api.invoke(agent, toolName="cancel", conversationId="c")
    assert endpoint.requests[-1].target == "/V-1"


@pytest.mark.parametrize("rule", ["Visit.age == '61'", "contains(@, 'V-1')"])
def test_a_rule_reads_the_data_or_else_the_text(call, rule):
    assert call(VISIT, failWhen=rule)["error"] == "declared_failure"


@pytest.mark.parametrize("picked", [{}, {"id": "Envelope.Body.id"}])
@pytest.mark.parametrize(
    ("fault", "status", "outcome"),
    [
        (OLD_FAULT.format("Client"), 500, "unknown"),
        (OLD_FAULT.format("Client"), 200, "failed"),
        (OLD_FAULT.format("Server"), 200, "unknown"),
        (NEW_FAULT, 400, "failed"),
    ],
)
def test_a_soap_fault_gives_its_reason(call, fault, status, outcome, picked):
    result = call(envelope(f"<s:Fault>{fault}</s:Fault>"), status, responseFields=picked)
    told = json.dumps(result["result"])
    assert (result["outcome"], "Slot taken" in told, "Envelope" in told) == (outcome, True, False)


def test_a_webhook_must_still_answer_with_json(call):
    assert call(VISIT, kind="webhook")["error"] == "invalid_json_response"


def test_the_wizard_picks_fields_from_xml(site, api, agent, endpoint):
    endpoint.reply(body=envelope(VISIT), headers=XML)
    wizard = Wizard(site, f"/tools/new/client?agent={agent}&inline=1")
    wizard.post("basics", BASICS)
    wizard.post("endpoint", {"url": endpoint.url})
    wizard.post("verify", do="test")
    offered = wait_for(lambda: re.findall(r'value="(pick:[^"]*)', wizard.get("verify").text))
    assert "pick:Envelope.Body.Visit.name" in offered
    wizard.post("verify", do=html.unescape(offered[0]))
    wizard.post("basics", do="save")
    assert api.invoke(agent, toolName="find")["result"] == {"id": "V-1"}
