"""Steps that save, change, link and publish tools and their connections."""

from tests.support.tenants import data, schema
from tests.support.tools import bearer
from tests.support.tools import migrate as run_migration
from tests.system.stateful.agency import OUTSIDE
from tests.system.stateful.model import (
    LONG_WINDOW,
    NO_TRESPASS,
    SHORT_WINDOW,
    Design,
    require,
)
from tests.system.stateful.steps import NAMES, STATUSES, has_tools, shared_tools, step


@step(1)
def connect(agency):
    customer, token = agency.pick([None, *agency.customers]), agency.new_secret()
    person = agency.someone(customer)
    agency.say(person, "saves a connection")
    fields = {"name": agency.new_mark(), "origins": [agency.endpoint.url], "auth": bearer(token)}
    response = person.api.post("/connections", json={**fields, "customerUID": customer})
    if response.is_success and person.customer != OUTSIDE:
        shown = data(response)
        agency.went_through(response, person.acts_for(shown["customerUID"]))
        agency.connections.append((shown["connectionId"], shown["customerUID"], token))
        if shown["customerUID"]:
            agency.audience[fields["name"]].add(shown["customerUID"])


@step(3)
def bind(agency, agent=None):
    """Fills an agent's slot with a new connection, with anyone's, or with none."""
    agent, binding = agent or agency.pick(agency.agents), None
    if agency.connections and agency.chance(0.3):
        binding = agency.pick(agency.connections)
    elif agency.chance(0.9):
        owner, token = agency.pick([None, agent.customer, agent.customer]), agency.new_secret()
        fields = {"name": "PMS", "baseUrl": agency.endpoint.url, "auth": bearer(token)}
        made = data(agency.admin.api.post("/connections", json={**fields, "customerUID": owner}))
        agency.connections.append(binding := (made["connectionId"], owner, token))
    person, (wanted, owner, _) = agency.someone(agent.customer), binding or (None, None, None)
    agency.say(person, f"binds {agent.label} to {wanted}, of {owner}")
    response = person.api.patch(f"/agents/{agent.id}", json={"connections": {"pms": wanted}})
    may_use = binding in (None, agent.binding) or (
        person.acts_for(owner) and owner in (None, agent.customer)
    )
    if agency.went_through(response, may_use and person.acts_for(agent.customer)):
        agent.binding = binding


@step(0.5, lambda agency: [agent for agent in agency.agents if agent.binding])
def delete_a_bound_connection(agency):
    agent = agency.pick(agent for agent in agency.agents if agent.binding)
    agency.say(agency.admin, f"deletes the connection of {agent.label}")
    agency.went_through(agency.admin.api.delete(f"/connections/{agent.binding[0]}"), False)


@step(0.7, has_tools)
def copy_for_a_new_customer(agency):
    agent, person = agency.pick(agency.agents), agency.someone(None)
    agency.say(person, f"copies {agent.label} for a new customer")
    wanted = {"name": "Copy", "copyOf": agent.id, "customerUID": agency.newcomer}
    response = person.api.post("/agents", json=wanted)
    if agency.went_through(response, person.acts_for(None)):
        copy = data(response)
        groups = data(person.api.get("/dynamic-tools", params={"agentId": copy["agentId"]}))
        tools = [tool for group in groups for tool in group["tools"]]
        has_key = any(tool["connectionId"] or tool["auth"]["type"] != "none" for tool in tools)
        require(not (has_key or copy["connections"]), NO_TRESPASS, "the copy has a credential")
        data(person.api.delete(f"/agents/{copy['agentId']}"))


@step(5)
def save(agency):
    """A new tool: one agent's, or shared and then linked."""
    agent, place = agency.pick(agency.agents), agency.pick(["inline", "customer", "organization"])
    customer = None if place == "organization" else agent.customer
    person, design = agency.someone(customer), _new_design(agency)
    if person.customer == OUTSIDE and not customer:
        return  # That would be a tool of their own organization.
    fields, may_use = _fields(agency, design, agency.pick(NAMES)), True
    if design.kind == "request" and agency.chance(0.4):
        design.has_slot, fields["connectionSlot"], token = True, "pms", None
        fields["baseUrl"] = agency.pick(["", agency.endpoint.url])
        if not agent.binding:
            bind(agency, agent)
    elif agency.connections and agency.chance(0.2):
        fields["connectionId"], owner, token = agency.pick(agency.connections)
        may_use = person.acts_for(owner) and owner in (None, customer or person.customer)
    else:
        fields["auth"] = bearer(token := agency.new_secret())
    design.tokens.add(token)
    where = {"agentId": agent.id} if place == "inline" else {"customerUID": customer}
    agency.say(person, f"saves {fields['toolName']} for {agent.label} ({place}): {design}")
    route = "/dynamic-tools" if place == "inline" else "/shared-tools"
    response = person.api.post(route, json=fields | where)
    if agency.went_through(response, may_use and person.acts_for(customer or person.customer)):
        tool = agency.add_tool(data(response), person)
        if tool.is_shared:
            _link(agency, person, tool, agent)


@step(1.5)
def save_for_two_agents(agency):
    """Equal inline tools, which the migration merges."""
    design, name, token = _new_design(agency), agency.pick(NAMES), agency.new_secret()
    design.tokens.add(token)
    for agent in agency.random.sample(agency.agents, 2):
        agency.say(agency.admin, f"saves {name} for {agent.label} (inline): {design}")
        fields = _fields(agency, design, name) | {"agentId": agent.id, "auth": bearer(token)}
        response = agency.admin.api.post("/dynamic-tools", json=fields)
        if agency.went_through(response, True):
            agency.add_tool(data(response), agency.admin)


@step(2, has_tools)
def rename(agency):
    change_tool(agency, agency.pick(agency.tools), toolName=agency.pick(NAMES))


@step(2, has_tools)
def edit(agency):
    tool = agency.pick(agency.tools)
    change_tool(agency, tool, path=f"/{tool.design.mark}/{agency.pick('abc')}")


@step(1, has_tools)
def open_the_wizard(agency):
    tool = agency.pick(agency.tools)
    person = agency.pick(each for each in agency.people if each.site and each.can_write)
    agency.say(person, f"opens {tool.label} in the wizard")
    family = "webhook" if tool.design.kind == "webhook" else "client"
    opened = person.site.get(f"/tools/edit/{family}?id={tool.id}")
    draft = opened.headers.get("location", "")
    if agency.went_through(opened, person.sees(tool)) and "draft=" in draft:
        require(person.acts_for(tool.customer), NO_TRESPASS, "it gave them a draft")
        for name in ("endpoint", "settings", "agents", "verify"):
            person.site.get(draft.removesuffix("basics") + name)


@step(1, has_tools)
def duplicate(agency):
    tool = agency.pick(agency.tools)
    person = agency.pick(each for each in agency.people if each.site)
    agency.say(person, f"duplicates {tool.label}")
    response = person.site.post(f"/tools/{tool.id}/duplicate")
    if agency.went_through(response, person.can_write and person.sees(tool)):
        copy_id = response.headers["location"].partition("id=")[2]
        shown = data(agency.admin.api.get(tool.route.replace(tool.id, copy_id)))
        has_credential = shown["connectionId"] or shown["auth"]["type"] != "none"
        require(person.acts_for(tool.customer) or not has_credential, NO_TRESPASS, "it has a key")
        agency.add_tool(shown, person)


@step(1, has_tools)
def replace_secret(agency):
    tool, token = agency.pick(agency.tools), agency.new_secret()
    if change_tool(agency, tool, auth=bearer(token)):
        tool.design.tokens.add(token)


@step(2, has_tools)
def use_a_sign_in(agency):
    tool, token = agency.pick(agency.tools), agency.new_secret()
    if change_tool(agency, tool, auth=agency.issuer.auth(token)):
        tool.design.tokens.add(token)


@step(1, has_tools)
def type_a_key_into_a_header(agency):
    tool, value = agency.pick(agency.tools), f"sk_live_{agency.new_mark()}"
    agency.secrets.add(value)
    change_tool(
        agency, tool, headers=[{"key": agency.pick(["X-Clinic-Key", "X-Key"]), "value": value}]
    )


@step(1, lambda agency: [tool for tool in agency.tools if not tool.customer])
def open_or_close(agency):
    tool = agency.pick(tool for tool in agency.tools if not tool.customer)
    if change_tool(agency, tool, openToAll=not tool.is_open_to_all):
        tool.is_open_to_all = not tool.is_open_to_all
        agency.note_rights(tool)


@step(3, shared_tools)
def link(agency):
    agent = agency.pick(agency.agents)
    _link(agency, agency.someone(agent.customer), agency.pick(shared_tools(agency)), agent)


@step(1, shared_tools)
def unlink(agency):
    tool = agency.pick(shared_tools(agency))
    agent = agency.pick([a for a in agency.agents if a in tool.linked_by_admin] or agency.agents)
    person = agency.someone(agent.customer)
    agency.say(person, f"unlinks {tool.label} from {agent.label}")
    if agency.at_a_page(person):
        response = person.site.post(f"/agents/{agent.id}/tools/{tool.id}/unlink")
    else:
        response = person.api.delete(f"/agents/{agent.id}/linked-tools/{tool.id}")
    if agency.went_through(response, person.acts_for(agent.customer)):
        tool.linked_by_admin.discard(agent)


@step(1.5, has_tools)
def delete(agency):
    tool = agency.pick(agency.tools)
    person = agency.someone(tool.customer)
    agency.say(person, f"deletes {tool.label}")
    if agency.at_a_page(person):
        response = person.site.post(f"/tools/{tool.id}/delete")
    else:
        response = person.api.delete(tool.route)
    if agency.went_through(response, person.acts_for(tool.customer)) and agency.chance(0.5):
        restore(agency, tool)


@step(2, has_tools)
def restore(agency, tool=None):
    """Undoes the delete, or else the last edit."""
    tool = tool or agency.pick(agency.tools)
    person, admin = agency.someone(tool.customer), agency.admin.api
    agency.say(person, f"restores {tool.label}")
    seen = data(admin.get(f"{tool.route}/revisions?limit=1"))[0]["revision"]
    if agency.at_a_page(person):
        response = person.site.post(f"/tools/{tool.id}/history/restore", data={"seen": seen})
    else:
        response = person.api.post(f"{tool.route}/restore", json={})
    agency.story[-1] += f" -> {response.status_code}"
    # The page redirects whatever came of it, so the tool itself is asked.
    shown = admin.get(tool.route).json().get("data")
    if shown and shown["revision"] != seen:
        require(person.acts_for(tool.customer), NO_TRESPASS, "that wasn't refused")
        tool.is_open_to_all, tool.signer = shown.get("openToAll", False), person.customer
        tool.design.was_saved_by_admin |= not person.customer
        agency.note_rights(tool)


@step(2, has_tools)
def try_out(agency):
    tool, person = agency.pick(agency.tools), agency.pick(agency.people)
    agency.say(person, f"tests {tool.label}")
    agency.status = agency.pick(STATUSES)
    agent = agency.pick(agency.agents) if tool.design.has_slot else None
    trial = {"arguments": {"slot": "a test"}, "agentId": agent and agent.id}
    response = person.api.post(f"{tool.route}/test", json=trial)
    is_done = agency.went_through(response, person.can_write and person.sees(tool))
    if is_done and agent:
        # A test as an agent is in the log of that agent's customer.
        for name in (tool.id, tool.design.mark):
            agency.audience[name].add(agent.customer)
    request = agency.take_request(person.customer, None if is_done else "it was refused", agent)
    if request and tool.design.kind == "webhook":
        agency.check_signature(request, {tool.signer})


@step(2)
def publish(agency):
    agent = agency.pick(agency.agents)
    person = agency.someone(agent.customer)
    agency.say(person, f"publishes {agent.label}")
    if agency.at_a_page(person):
        response = person.site.post(f"/agents/{agent.id}/versions/publish")
    else:
        response = person.api.post(f"/agents/{agent.id}/versions")
    if agency.went_through(response, person.acts_for(agent.customer)):
        agent.versions += 1
        pin(agency, agent)


@step(2, lambda agency: [agent for agent in agency.agents if agent.versions])
def pin(agency, agent=None):
    agent = agent or agency.pick(agent for agent in agency.agents if agent.versions)
    person, version = agency.someone(agent.customer), agency.pick([None, 1, agent.versions])
    agency.say(person, f"sets {agent.label} to version {version or 'live'}")
    response = person.api.patch(f"/agents/{agent.id}", json={"liveVersion": version})
    if agency.went_through(response, person.acts_for(agent.customer)):
        agent.is_pinned = version is not None


@step(0.7, has_tools)
def migrate(agency):
    admin, known = agency.admin, {tool.id for tool in agency.tools}
    agency.say(admin, "migrates inline tools")
    run_migration(admin.api)
    links = data(admin.api.get("/shared-tools/assignments"))
    for shown in sorted(data(admin.api.get("/shared-tools")), key=lambda each: each["toolName"]):
        if shown["toolId"] not in known:
            tool = agency.add_tool(shown, admin)
            merged = [t for t in agency.tools if t.design is tool.design and not t.is_shared]
            owners = {each.customer for each in merged}
            require(not tool.is_open_to_all, NO_TRESPASS, "the merged tool is open to all")
            tool.linked_by_admin = {a for a in agency.agents if a.id in links[tool.id]}
            for agent in tool.linked_by_admin:
                require(agent.customer in owners, NO_TRESPASS, f"{agent.label} was given it")
            tool.signer = merged[0].signer
            agency.note_rights(tool)


def _new_design(agency):
    design = Design(
        agency.new_mark(),
        kind=agency.pick(["request", "request", "webhook"]),
        effect=agency.pick(["write", "write", "write", "idempotent_write"]),
        window=agency.pick([LONG_WINDOW, LONG_WINDOW, LONG_WINDOW, SHORT_WINDOW, 0]),
        limit=agency.pick([None, None, None, None, 2]),
        is_confirmed=agency.chance(0.3),
        reads_back=agency.chance(0.3),
    )
    agency.designs[design.mark] = design
    return design


def _fields(agency, design, name):
    return {
        "toolName": name,
        "toolDescription": design.mark,
        "kind": design.kind,
        "baseUrl": agency.endpoint.url,
        "path": f"/{design.mark}/a",
        "parameterSchema": schema("slot", slot="string", card_number="string"),
        "effect": design.effect,
        "repeatWindowMs": design.window,
        "maxCallsPerConversation": design.limit,
        "requiresConfirmation": design.is_confirmed,
        "readBack": "{{slot}}, on card {{card_number}}?" if design.reads_back else "",
    }


def change_tool(agency, tool, **changes):
    person = agency.someone(tool.customer)
    agency.say(person, f"changes {tool.label}: {changes}")
    before = agency.admin.api.get(tool.route).json().get("data")
    response = person.api.patch(tool.route, json=changes)
    is_done = agency.went_through(response, person.acts_for(tool.customer))
    if is_done and data(response)["revision"] != before["revision"]:
        tool.signer = person.customer
        tool.design.was_saved_by_admin |= not person.customer
    return is_done


def _link(agency, person, tool, agent):
    agency.say(person, f"links {tool.label} to {agent.label}")
    if agency.at_a_page(person):
        response = person.site.post(f"/agents/{agent.id}/tools/library", data={"tool": tool.id})
    else:
        response = person.api.post(f"/agents/{agent.id}/linked-tools", json={"toolId": tool.id})
    fits = person.sees(tool) and tool.customer in (None, agent.customer)
    is_done = agency.went_through(response, fits and person.acts_for(agent.customer))
    if is_done and not person.customer:
        tool.linked_by_admin.add(agent)
        agency.note_rights(tool)
