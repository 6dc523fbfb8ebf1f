"""Real calls to a new demo, so that its tools are tested and its logs have something to show."""

import itertools
from typing import Any

import httpx

from oktivo.core.jsonvalue import JsonObject
from oktivo.demo.seed import Credentials

_ALEX = {"name": "Alex Sample", "date_of_birth": "1984-03-09"}
_JORDAN = {"name": "Jordan Example", "date_of_birth": "1957-06-30"}


def take_tour(url: str, credentials: Credentials) -> None:
    # Send a host name that the server accepts, whichever address it listens on.
    headers = {"Authorization": f"Bearer {credentials.key}", "Host": "localhost"}
    with httpx.Client(
        base_url=f"{url}/api/v1", headers=headers, trust_env=False, timeout=30
    ) as api:
        _test_tools(api)
        _converse(api, f"/agents/{credentials.agent_id}")


def _test_tools(api: httpx.Client) -> None:
    tools = api.get("/shared-tools").raise_for_status().json()["data"]
    ids = {tool["toolName"]: tool["toolId"] for tool in tools}

    def test(name: str, /, **arguments: str) -> Any:
        test_input = {"arguments": arguments, "saved": {"patient_id": "P-1003"}}
        return _post(api, f"/shared-tools/{ids[name]}/test", test_input)["result"]

    test("find_patient", **_JORDAN)
    booked = test("book_appointment", slot=test("list_slots")["slots"][0])
    test("cancel_appointment", appointment_id=booked["appointment_id"])


def _converse(api: httpx.Client, agent: str) -> None:
    turns = itertools.count(1)

    def call(conversation: str, name: str, /, **arguments: str) -> JsonObject:
        heard = {"conversationId": conversation, "turn": next(turns), "callerSaid": "Yes, please"}
        return _post(api, f"{agent}/invoke", {"toolName": name, "arguments": arguments, **heard})

    first, second = "sample-call-1", "sample-call-2"
    call(first, "find_patient", **_ALEX)
    slot = call(first, "list_slots")["result"]["slots"][0]
    # It is read back, and then booked. The model repeats itself, and the clinic hears of it once.
    for _ in range(3):
        call(first, "book_appointment", slot=slot, reason="Check-up")

    # Rules refuse a wrong date of birth, and then a slot that wasn't offered.
    call(second, "find_patient", **_JORDAN | {"date_of_birth": "1957-06-13"})
    call(second, "find_patient", **_JORDAN)
    call(second, "book_appointment", slot=slot)
    other = call(second, "list_slots")["result"]["slots"][0]
    call(second, "book_appointment", slot=other)
    booked = call(second, "book_appointment", slot=other)["result"]
    held = call(second, "cancel_appointment", appointment_id=booked["appointment_id"])
    _post(api, f"{agent}/confirmations/{held['confirmation']['id']}", {"decision": "approve"})


def _post(api: httpx.Client, path: str, body: JsonObject) -> JsonObject:
    result: JsonObject = api.post(path, json=body).raise_for_status().json()
    return result
