"""Heavy libraries load with the first toolbox that needs them, and never during a call."""

import os
import subprocess

from tests.support.servers import OKTIVO, shared_database_url
from tests.support.tenants import schema

SCRIPT = """
import sys, oktivo.server, oktivo.urls
from agents_app.models import Agent
from tools_app.runtime.toolbox import load_toolbox
print("mcp" in sys.modules)
for agent_id in {agent_ids}:
    load_toolbox(Agent.unscoped.get(id=agent_id).organization_id, agent_id)
    print(sum(name in sys.modules for name in ("babel.dates", "email_validator", "text_to_num")))
"""


def test_start_up_loads_no_mcp_sdk_and_only_typed_values_load_the_speech_libraries(api, endpoint):
    plain, typed = api.add_agent(), api.add_agent()
    api.add_tool(endpoint.url, plain)
    day = {"type": "string", "x-type": "date"}
    api.add_tool(endpoint.url, typed, toolName="typed", parameterSchema=schema(day=day))

    command = [*OKTIVO, "shell", "--no-imports", "-c", SCRIPT.format(agent_ids=[plain, typed])]
    env = {**os.environ, "OKTIVO_DATABASE_URL": shared_database_url()}
    assert subprocess.check_output(command, env=env, text=True).split() == ["False", "0", "3"]
