"""Requests made from the OpenAPI document get no 500, and no reply that breaks the document.

For a longer run: FUZZ_EXAMPLES=100 pytest tests/system/faults/test_fuzzing.py
"""

import os
import re
from collections import Counter

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from tests.support.effort import effort
from tests.support.endpoint import Endpoint
from tests.support.mcp_server import Scripted, add_server
from tests.support.model import ScriptedModel
from tests.support.sites import Site
from tests.support.tenants import INTERNAL, data, schema

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", effort(usual="2", in_ci="3")))


class World:
    """Real things for requests to name, and the only addresses that they can hold."""

    def __init__(self, api, endpoint, remote, model):
        self.api, self.endpoint, self.remote, self.model = api, endpoint, remote, model
        self._count = 0
        self._customer_id = data(api.get("/customers"))[0]["customerUID"]

    def renew(self):
        api, url, name = self.api, self.endpoint.url, self._new_name()
        agent = api.add_agent(model=self.model.fields(api), customerUID=self._customer_id)
        secret = {"name": name, "origins": [url], "auth": {"type": "bearer", "token": "t"}}
        shared = api.add_tool(url, agent, toolName=name, requiresConfirmation=True)
        inline = api.add_tool(url, agentId=agent, parameterSchema=schema(slot="string"))
        held = api.invoke(agent, toolName=name)
        data(api.put(f"/agents/{agent}/runners/calendar", json={"state": {}}))
        self.inline_id = inline["toolId"]
        self.spare_customer_id = data(api.post("/customers", json={"name": name}))["customerUID"]
        key = data(api.post("/api-keys", json={"name": name, "scopes": ["invoke"]}))
        self.ids = {
            "keyId": key["keyId"],
            "agentId": agent,
            "toolId": shared["toolId"],
            "customerUID": inline["customerUID"],
            "connectionId": data(api.post("/connections", json=secret))["connectionId"],
            "confirmationId": held["confirmation"]["id"],
            "logId": held["logId"],
            "serverId": add_server(api, self.remote.url, name=name, tools=[])["serverId"],
        }

    def make_real(self, case, random):
        """Random ids get only 404s, and random bodies seldom pass every rule at once."""
        ids = self.ids | {"name": "calendar"}
        if "/dynamic-tools/" in case.path:
            ids["toolId"] = self.inline_id
        if case.path.endswith("/customers/{customerUID}"):
            ids["customerUID"] = self.spare_customer_id
        if random.random() < 0.9:
            for sent in (case.path_parameters, case.query):
                sent.update({name: ids[name] for name in sent.keys() & ids.keys()})
        if isinstance(case.body, dict) and random.random() < 0.7:
            names = random.sample(list(case.body), min(len(case.body), random.randint(0, 2)))
            case.body = self._sound_body(case, ids) | {name: case.body[name] for name in names}

    def pin(self, value, path):
        """No address that was made up is ever saved or sent to."""
        if isinstance(value, list):
            return [self.pin(item, path) for item in value]
        if not isinstance(value, dict):
            return value
        # Each has a path, so that nothing joined to it can become part of the host.
        url = f"{(self.remote if 'mcp-servers' in path else self.endpoint).url}/pinned"
        pinned = {
            name: url if name.lower().endswith("url") else self.pin(item, path)
            for name, item in value.items()
        }
        if "origins" in pinned:
            pinned["origins"] = [self.endpoint.url]
        if isinstance(pinned.get("model"), dict):
            # Left out, it would be the provider's own.
            pinned["model"]["baseUrl"] = f"{self.model.url}/v1"
        return pinned

    def _new_name(self):
        self._count += 1
        return f"thing_{self._count}"

    def _sound_body(self, case, ids):
        name = self._new_name()
        tool = {"toolName": name, "toolDescription": "Books", "baseUrl": ""}
        bodies = {
            "/invoke": {"toolName": "book"},
            "/tool-calls": {"format": "openai", "calls": []},
            "/vapi": {"message": {"type": "tool-calls", "toolCallList": []}},
            "/retell": {"name": "book"},
            "/mcp": {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
            "/chat": {"message": "Hello"},
            "/confirmations/.*": {"decision": "approve"},
            "/runners/{name}": {"state": {}, "commands": None},
            "/command": {"command": "pause"},
            "/connections": {"name": name, "origins": [], "auth": {"type": "bearer", "token": "t"}},
            "/credentials/.*": {"value": "v", "origins": []},
            "/curl": {"curl": f"curl {self.endpoint.url}"},
            "/openapi": {"document": {"openapi": "3.1.0", "paths": {"/a": {"get": {}}}}},
            "/mcp-servers": {"name": name, "url": ""},
            "/shared-tools": tool,
            "/(dynamic-tools|verify)": tool | {"agentId": ids["agentId"]},
            "/assignments": {"agentIds": [ids["agentId"]]},
            "/check": {"changes": {}},
            "/linked-tools": {"toolId": ids["toolId"]},
            "-logs": {"toolId": ids["toolId"], "agentId": ids["agentId"], "success": True},
            "/agents": {"name": name, "customerUID": ids["customerUID"]},
            "/customers": {"name": name},
            "/api-keys": {"name": name, "scopes": ["invoke"]},
            "/apply": {"config": {"sharedTools": [tool]}},
        }
        return next((body for end, body in bodies.items() if re.search(f"{end}$", case.path)), {})


@pytest.fixture
def install(tmp_path):
    """Its own, since the internal routes act on every organization."""
    with Site(tmp_path) as made:
        made.set_up()
        yield made


def try_operation(operation, world, session):
    """The statuses that it answered with, and its faults."""
    from schemathesis import GenerationMode
    from schemathesis.core.failures import FailureGroup
    from schemathesis.specs.openapi import checks

    conformance = [
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]
    statuses, faults = Counter(), []
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])

    @seed(1)
    @settings(
        max_examples=EXAMPLES,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(cases, st.randoms(use_true_random=True))
    def send(case, random):
        world.make_real(case, random)
        case.body = world.pin(case.body, case.path)
        headers = {"Authorization": f"Bearer {world.api.token}", **INTERNAL}
        response = case.call(session=session, headers=headers, allow_redirects=False)
        statuses[response.status_code] += 1
        try:
            assert response.status_code != 500, response.text
            # MCP's refusals are in the protocol's own shape, which the document leaves to it.
            if response.status_code < 300 or not case.path.endswith("/mcp"):
                case.validate_response(response, checks=conformance)
        except (AssertionError, FailureGroup) as fault:
            causes = getattr(fault, "exceptions", [fault])
            faults.append(f"{case.method} {response.request.url} {case.body!r}: {causes[0]}")

    send()
    return statuses, faults


def test_no_generated_request_crashes_or_is_answered_against_the_document(install):
    # Imported here, so that only the worker that runs this test pays for them.
    import requests
    import schemathesis

    serving, api = install.open()
    config = schemathesis.Config.from_dict({"generation": {"with-security-parameters": False}})
    document = schemathesis.openapi.from_url(f"{serving.url}/api/v1/schema", config=config)
    operations = [found.ok() for found in document.get_all_operations()]
    faults, reached = [], []
    with (
        Endpoint() as endpoint,
        Scripted() as remote,
        ScriptedModel() as model,
        requests.Session() as session,
    ):
        session.trust_env = False
        world = World(api, endpoint, remote, model)
        world.renew()
        for operation in sorted(operations, key=lambda operation: operation.method == "delete"):
            if operation.method == "delete":
                world.renew()
            statuses, found = try_operation(operation, world, session)
            faults += found[:2]
            reached.append(min(statuses) < 300)
            print(operation.label, dict(statuses))

    assert not faults, "\n\n".join([*faults, serving.output])
    assert sum(reached) > 0.75 * len(operations)
