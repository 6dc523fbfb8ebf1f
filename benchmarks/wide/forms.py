"""The main forms, sent as a person would send them, on the busiest things where they can be."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, pairwise

import httpx

from benchmarks.wide.background import wait_for_jobs
from benchmarks.wide.routes import WIZARD_STEPS
from benchmarks.wide.timing import PAGE_MS, Row
from benchmarks.wide.world import World, sign_in
from benchmarks.work import ARGUMENTS, DESCRIPTION, READ
from oktivo.core.jsonvalue import JsonObject

# The address and the fields of one submission.
Filled = tuple[str, JsonObject]
# Its name, how to fill it in, and what the answer or its redirect holds when it has been taken.
Submission = tuple[str, Callable[[], Filled], str]


def time_forms(world: World) -> Iterator[Row]:
    groups = (_edit_tool, _add_tool, _press_buttons, _edit_agent, _change_settings)
    for submissions in (*groups, _serve_customers, _erase):
        for label, fill, sign in submissions(world):
            cost = world.meter.time_request(world.site, partial(_post, world, fill), sign)
            yield Row(label, cost, PAGE_MS)
    yield from _time_sign_ins(world)
    yield from _time_authoring(world)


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
        "/integrations/new": ({**token, "customer": world.customer_id}, "^/integrations$"),
        "/settings/customers/new": (features, "^/settings$"),
        f"/settings/customers/{world.customer_id}": (features, "^/settings$"),
        "/settings/keys/new": ({"scopes": "invoke", "limit": world.agent_id}, "Key created"),
        "/settings/alerts": ({"email": world.seeded["email"]}, "^/settings/alerts$"),
    }

    def fill(address: str) -> Filled:
        return address, {"name": world.new_name(), **forms[address][0]}

    for address, (_, sign) in forms.items():
        yield f"`POST {address.replace(world.customer_id, '{id}')}`", partial(fill, address), sign


def _serve_customers(world: World) -> Iterator[Submission]:
    slot = {"connections.pms-base_url": world.endpoint, "connections.pms.auth-type": "bearer"}
    slot["connections.pms.auth-token"] = "a-token-for-the-benchmark"
    source, connections = world.seeded["agentId"], cycle([world.add_connection() for _ in "ab"])
    slack = {"SLACK_BOT_TOKEN": "xoxb-for-the-benchmark", "SLACK_CHANNEL_ID": "C0123456789"}

    def add_customer() -> Filled:
        fields = {"name": world.new_name(), "agent": source, "connections.pms-source": "key"}
        return "/settings/customers/from-agent", fields | slot

    def install_pack() -> Filled:
        """Its tools name a public host, so they are never run."""
        customer = world.add_customer()
        agent = world.ask("POST", "/agents", {"name": "Desk", "customerUID": customer})["agentId"]
        return "/tools/packs/slack", {**slack, "customer": customer, "agents": agent}

    def bind() -> Filled:
        return f"/agents/{source}/slots?slot=pms", {"connections_pms": next(connections)}

    yield "Fill a slot", bind, "/slots$"
    yield (
        "Fill a slot with a new connection",
        lambda: (f"/agents/{world.add_agent()}/slots/new?slot=pms", slot),
        "/slots$",
    )
    yield "A new customer from an agent", add_customer, "Open their agent"
    yield "Install a pack", install_pack, "Try it in the playground"


def _erase(world: World) -> Iterator[Submission]:
    def fill(what: str) -> Filled:
        return f"/logs/{world.add_conversation(4)}/erase", {"what": what}

    for what in ("caller", "conversation"):
        yield f"Erase a {what}", partial(fill, what), "^/logs"


def _time_sign_ins(world: World) -> Iterator[Row]:
    def connect() -> httpx.Request:
        return world.site.build_request("POST", world.add_link())

    def come_back() -> httpx.Request:
        left = world.site.post(f"/integrations/{world.add_connectable()}/connect")
        query = {"code": "a-code", "state": httpx.URL(left.headers["location"]).params["state"]}
        return world.site.build_request("GET", "/oauth/callback", params=query)

    time_request = partial(world.meter.time_request, world.site)
    yield Row("Connect: leave by a link", time_request(connect, "/authorizeUrl"), PAGE_MS)
    yield Row("Connect: come back", time_request(come_back, "^/integrations$"), PAGE_MS)
    member = (str(world.site.base_url), world.seeded["memberEmail"], world.seeded["password"])
    # The password's hash is slow on purpose, so this has no target.
    yield Row("Sign in", world.meter.time_often(partial(sign_in, *member)))


def _time_authoring(world: World) -> Iterator[Row]:
    def new_tool() -> JsonObject:
        config = world.tool_fields()
        named = {"aiAgentId": world.seeded["agentId"], "name": config.pop("toolName")}
        return {**named, "toolType": "request", "config": config}

    def edit() -> JsonObject:
        config = {"toolDescription": world.new_name()}
        return {"toolId": world.seeded["sharedToolId"], "config": config}

    def ask(name: str, fill: Callable[[], JsonObject]) -> httpx.Request:
        return world.mcp_request("/mcp", name=name, arguments=fill())

    for name, fill in (("create_tool", new_tool), ("update_tool", edit), ("list_tools", dict)):
        cost = world.meter.time_request(world.api, partial(ask, name, fill), '"isError":false')
        yield Row(f"Authoring over MCP: `{name}`", cost, PAGE_MS)
