"""The main forms, sent as a person would send them, on the busiest things where they can be."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, pairwise

import httpx

from benchmarks.wide.background import wait_for_jobs
from benchmarks.wide.routes import WIZARD_STEPS
from benchmarks.wide.timing import PAGE_MS, Row, time_request
from benchmarks.wide.world import World
from benchmarks.work import ARGUMENTS, DESCRIPTION, READ
from oktivo.core.jsonvalue import JsonObject

# The address and the fields of one submission.
Filled = tuple[str, JsonObject]
# Its name, how to fill it in, and what the answer or its redirect holds when it has been taken.
Submission = tuple[str, Callable[[], Filled], str]


def time_forms(world: World) -> Iterator[Row]:
    for submissions in (_edit_tool, _add_tool, _press_buttons, _edit_agent, _change_settings):
        for label, fill, sign in submissions(world):
            ms = time_request(world.site, partial(_post, world, fill), sign)
            yield Row(label, ms, PAGE_MS)


def _post(world: World, fill: Callable[[], Filled]) -> httpx.Request:
    address, fields = fill()
    return world.site.build_request("POST", address, data=fields)


def _open_wizard(world: World, address: str) -> str:
    """A new draft's address, which lacks only a step's name."""
    return world.site.get(address).headers["location"].removesuffix(WIZARD_STEPS[0])


def _edit_tool(world: World) -> Iterator[Submission]:
    """The tool that every agent has. Its request stays the same, so it needs no test."""
    tool_id = world.seeded["sharedToolId"]
    agents = {"agents": world.ask("GET", f"/shared-tools/{tool_id}/assignments")["agentIds"]}

    def fill(step: str, **fields: str) -> Filled:
        draft = _open_wizard(world, f"/tools/edit/client?id={tool_id}")
        edit = {"toolDescription": world.new_name(), "edited": "toolDescription"}
        world.site.post(f"{draft}basics", data=edit)
        return draft + step, {"edited": "agents", **(agents if step == "agents" else {}), **fields}

    for step, following in pairwise(WIZARD_STEPS):
        yield f"Wizard, editing: {step}", partial(fill, step, do="next"), f"step={following}$"
    yield "Wizard, editing: autosave", partial(fill, "agents", autosave="1"), "find_caller"
    yield "Wizard, editing: save", partial(fill, "verify", do="save"), "^/tools$"


def _add_tool(world: World) -> Iterator[Submission]:
    def fill(*presses: str) -> Filled:
        draft = _open_wizard(world, f"/tools/new/client?agent={world.seeded['agentId']}")
        basics = {"toolName": world.new_name(), "toolDescription": DESCRIPTION, "effect": "read"}
        world.site.post(f"{draft}basics", data=basics)
        world.site.post(f"{draft}endpoint", data={"url": f"{world.endpoint}/fast"})
        for button in presses[:-1]:
            world.site.post(f"{draft}verify", data={"do": button})
        wait_for_jobs()
        return f"{draft}verify", {"do": presses[-1]}

    pasted = {"do": "import", "curl": f"curl {world.endpoint}/fast -d name=Ada -u ada:secret"}
    new = partial(_open_wizard, world, "/tools/new/client")
    yield "Wizard, adding: paste cURL", lambda: (f"{new()}basics", pasted), "step=basics$"
    yield "Wizard, adding: start a test", partial(fill, "test"), "Waiting for the|test passed"
    yield "Wizard, adding: save", partial(fill, "test", "save"), "^/tools$"


def _press_buttons(world: World) -> Iterator[Submission]:
    tool, agent = f"/tools/{world.seeded['sharedToolId']}", f"/agents/{world.seeded['agentId']}"
    everyone = world.ask("GET", f"/shared-{tool[1:]}/assignments")["agentIds"]
    states = cycle([{}, {"active": "on"}])

    def add_linked(*agent_ids: str) -> str:
        tool_id = world.add_tool()
        world.ask("PUT", f"/shared-tools/{tool_id}/assignments", {"agentIds": agent_ids})
        return tool_id

    def unlink() -> Filled:
        return f"{agent}/tools/{add_linked(world.seeded['agentId'])}/unlink", {}

    def publish() -> Filled:
        add_linked(world.seeded["agentId"])
        return f"{agent}/versions/publish", {}

    def pick(count: int) -> Filled:
        names = [f"t{number}" for number in range(count)]
        return f"/tools/edit/mcp?id={world.add_server()}", {"tools": names, "agents": everyone[1]}

    yield "Switch a tool", lambda: (f"{tool}/active", next(states)), "^$"
    world.site.post(f"{tool}/active", data={"active": "on"})
    yield "Duplicate a tool", lambda: (f"{tool}/duplicate", {}), "^/tools/edit"
    yield (
        "Delete a tool that every agent has",
        lambda: (f"/tools/{add_linked(*everyone)}/delete", {}),
        "^/tools$",
    )
    yield "Link a tool", lambda: (f"{agent}/tools/library", {"tool": world.add_tool()}), "/tools$"
    yield "Unlink a tool", unlink, "/tools$"
    yield "Publish a version", publish, "/versions$"
    yield "Pick 10 MCP tools", partial(pick, 10), "^/tools/edit/mcp"


def _edit_agent(world: World) -> Iterator[Submission]:
    agent, name = f"/agents/{world.seeded['agentId']}", world.new_name
    voice = {"time_zone": "UTC", "narrowing": "all", "allow_tool_use": "on"}
    call = {"tool": READ, "caller-conversation_id": name()}
    call |= {f"test-argument.{key}": value for key, value in ARGUMENTS.items()}
    new = {"customer": world.customer_id}
    yield "Create an agent", lambda: ("/agents/new", {"name": name(), **new}), "^/agents/agt"
    yield "Agent editor: setup", lambda: (agent, {"name": name()}), f"^{agent}$"
    yield "Agent editor: voice", lambda: (f"{agent}/voice", {"voice": name(), **voice}), "^/agents"
    yield "Playground: a call", lambda: (f"/playground/{world.agent_id}/call", call), "Succeeded"


def _change_settings(world: World) -> Iterator[Submission]:
    features = {"dynamic_tools": "on", "ivr_call_transfer": "on"}
    token = {"origins": world.endpoint, "auth-type": "bearer", "auth-token": "a-token"}
    forms = {
        "/integrations/new": (token, "^/integrations$"),
        "/settings/customers/new": (features, "^/settings$"),
        f"/settings/customers/{world.customer_id}": (features, "^/settings$"),
        "/settings/keys/new": ({"scopes": "invoke", "limit": world.agent_id}, "Key created"),
        "/settings/alerts": ({"email": world.seeded["email"]}, "^/settings/alerts$"),
    }

    def fill(address: str) -> Filled:
        return address, {"name": world.new_name(), **forms[address][0]}

    for address, (_, sign) in forms.items():
        yield f"`POST {address.replace(world.customer_id, '{id}')}`", partial(fill, address), sign
