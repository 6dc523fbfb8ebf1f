"""Callers' data reaches the endpoint and the model, and stays out of the log."""

import re

import pytest

from tests.support.endpoint import Answer
from tests.support.tenants import INTERNAL, Api, data, schema
from tests.support.wizard import Wizard

CARD = "4242 4242 4242 4242"
PAYMENT = {"card_number": "5555555555554444", "cvv": "Q73", "password": "open sesame"}
PRIVATE = (*PAYMENT.values(), CARD, "at-91Zq")


def logs(api):
    return api.get("/dynamic-tool-logs").text


@pytest.mark.parametrize("status", [200, 402])
@pytest.mark.parametrize("auto_mask", [True, False])
def test_cards_passwords_and_tokens_are_masked_unless_the_tool_opts_out(
    api, agent, endpoint, auto_mask, status
):
    parameters = schema(**dict.fromkeys([*PAYMENT, "note"], "string"))
    fields = {} if auto_mask else {"autoMask": False}
    tool = api.add_tool(endpoint.url, agent, parameterSchema=parameters, **fields)
    endpoint.reply({"access_token": "at-91Zq", "note": f"Charged {CARD}"}, status=status)
    arguments = {**PAYMENT, "note": f"Or use {CARD}"}

    result = api.invoke(agent, arguments, conversationId="c")
    api.invoke(agent, arguments, conversationId="c")

    assert (tool["autoMask"], endpoint.requests[0].json()) == (auto_mask, arguments)
    assert "at-91Zq" in str(result["result"])
    assert [each in logs(api) for each in PRIVATE] == [not auto_mask] * len(PRIVATE)
    assert "Or use" in api.log(result)["arguments"]["note"]


def test_the_wizard_masks_by_default_and_offers_to_opt_out(site, api, endpoint):
    tool = api.add_tool(endpoint.url)
    wizard = Wizard(site, f"/tools/edit/client?id={tool['toolId']}")
    assert re.search(r'name="autoMask"[^>]* checked', wizard.get("settings").text)
    wizard.post(
        "settings", {"timeoutMs": 10, "maxRetries": 0, "repeatWindowMs": 30, "logBodies": "on"}
    )
    assert wizard.save("save:untested")
    saved = data(api.get(f"/shared-tools/{tool['toolId']}"))
    assert (saved["autoMask"], saved["logBodies"]) == (False, True)


def test_a_value_is_masked_by_the_name_that_the_request_gives_it(api, agent, endpoint):
    fields = {"bodyTemplate": '{"password": "{{word}}"}', "path": "/?pin={{code}}"}
    parameters = schema("word", "code", word="string", code="string")
    api.add_tool(endpoint.url, agent, parameterSchema=parameters, **fields)
    log = api.log(api.invoke(agent, {"word": "open sesame", "code": "Q481"}))
    assert log["arguments"] == {"word": "[redacted]", "code": "[redacted]"}
    assert not any(each in str(log) for each in ("sesame", "Q481"))


def test_a_name_that_the_model_misspells_is_still_masked(api, agent, endpoint):
    parameters = schema(member_id="string")
    api.add_tool(endpoint.url, agent, parameterSchema=parameters, sensitiveParams=["member_id"])
    assert api.invoke(agent, {"memberId": "Q481"})["error"] == "invalid_arguments"
    assert "Q481" not in logs(api)


@pytest.mark.parametrize("echo", [{}, {"token": "the-tools-own-secret"}])
@pytest.mark.parametrize(
    ("fields", "reply"),
    [
        ({"sensitiveParams": ["ssn"], "responseFields": {"ssn": "tax_id"}}, {"tax_id": "Q4-81"}),
        ({"responseFields": {"login": "{password: temp}"}}, {"temp": "Q4-81"}),
        ({"sensitiveParams": ["conditions"]}, {"conditions": {"Q4-81": []}}),
        ({"sensitiveParams": ["prénom"]}, {"form": r'{"pr\u00e9nom": "Q4-81"}'}),
    ],
)
def test_a_replys_only_sensitive_value_is_masked(api, agent, endpoint, fields, reply, echo):
    auth = {"type": "bearer", "token": "the-tools-own-secret"}
    api.add_tool(endpoint.url, agent, auth=auth, **fields)
    endpoint.reply(reply | echo)
    assert "Q4-81" in str(api.invoke(agent)["result"])
    assert "Q4-81" not in logs(api)


def test_a_renamed_key_is_masked_in_the_result_and_in_its_repeat(api, agent, endpoint):
    rows = [{"name": "Ada", "ssn": f"123-45-{n:04}", "age": 41} for n in range(100)]
    picks = {"people": "rows[?ssn].{who: name, id: ssn, years: age}", "all": "join('', rows[].ssn)"}
    api.add_tool(endpoint.url, agent, responseFields=picks, sensitiveParams=["ssn", "age"])
    endpoint.reply({"rows": rows})
    for _ in range(2):
        result = api.invoke(agent, conversationId="c")
        assert "123-45-0099" in str(result["result"])
        assert "{'who': 'Ada', 'id': '[redacted]', 'years': '[redacted]'}" in str(api.log(result))
    assert (len(endpoint.requests), "123-45" in logs(api)) == (1, False)


@pytest.mark.parametrize("gap", ["\u00a0", "\u2013", " - ", ", "])
def test_a_card_is_masked_however_its_groups_are_set_apart(api, agent, endpoint, gap):
    api.add_tool(endpoint.url, agent, parameterSchema=schema(note="string"))
    log = api.log(api.invoke(agent, {"note": f"Use {CARD.replace(' ', gap)}"}))
    assert log["arguments"] == {"note": "Use [redacted]"}


def test_a_cut_result_leaves_no_part_of_a_card(api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    endpoint.reply({"history": f"to {CARD};" * 2000})
    assert "4242" not in str(api.log(api.invoke(agent))["result"]["result"])


def test_a_cut_leaves_no_part_of_a_card(api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    endpoint.reply(body=f"{'x' * 285} 4242424242424242", status=400)
    assert "42424242" not in str(api.log(api.invoke(agent)))


def test_an_agent_servers_report_is_masked_by_default(api, server, agent, endpoint):
    report = {
        "toolId": api.add_tool(endpoint.url, agent)["toolId"],
        "agentId": agent,
        "success": False,
        "url": f"{endpoint.url}/cards/4242424242424242",
        "requestBody": PAYMENT,
        "responseBody": "access_token=at-91Zq&scope=all",
        "error": f"{CARD} was declined",
    }
    data(Api(server).post("/internal/dynamic-tool-logs", json=report, headers=INTERNAL))
    assert "was declined" in logs(api)
    assert not any(each in logs(api) for each in (*PRIVATE, "42424242"))


@pytest.mark.parametrize(
    ("refusal", "fail_when", "reason"),
    [
        ({"ok": False, "message": "Slot taken"}, "!ok", "Slot taken"),
        ({"error": {"code": "E1", "message": "Taken", "by": "Lovelace"}}, "error", "E1; Taken"),
        ({"data": {"userErrors": [{"message": "Taken"}]}}, "data.userErrors", "Taken"),
        ({"ok": False}, "!ok", None),
    ],
)
def test_a_declared_failure_shows_only_picked_fields_and_the_reason(
    api, agent, endpoint, refusal, fail_when, reason
):
    api.add_tool(endpoint.url, agent, responseFields={"next": "free"}, failWhen=fail_when)
    reply = {**refusal, "free": "3pm", "patient": {"name": "Lovelace", "message": "Lovelace"}}
    endpoint.handler = lambda _: Answer(reply)
    result = api.invoke(agent)
    expected = {"next": "3pm", "error": reason} if reason else {"next": "3pm"}
    assert (result["error"], "Lovelace" in str(result)) == ("declared_failure", False)
    assert expected in result["result"].values()
