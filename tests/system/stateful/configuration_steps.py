"""Steps that export and apply the configuration, and share an inline tool."""

from tests.support.tenants import data
from tests.system.stateful.agency import OUTSIDE
from tests.system.stateful.model import NO_TRESPASS, require
from tests.system.stateful.steps import has_tools, step

SAME_AGAIN = "Applying an export changes nothing"


def _apply(person, config, **options):
    return person.api.post("/config/apply", json={"config": config, **options})


def _export(person):
    """None if two things have one name."""
    response = person.api.get("/config")
    return None if response.status_code == 409 else data(response)


@step(1)
def apply_an_export(agency):
    person = agency.pick(agency.people)
    agency.say(person, "applies their own export, with prune")
    if config := _export(person):
        response = _apply(person, config, prune=True)
        if agency.went_through(response, person.can_write):
            require(not data(response)["changes"], SAME_AGAIN, response.text)
        require(response.is_success or not person.can_write, SAME_AGAIN, response.text)


@step(1.5, has_tools)
def edit_in_a_file(agency):
    """The admin's export of one tool, changed, and applied by anyone."""
    tool, admin = agency.pick(agency.tools), agency.admin
    before, config = admin.api.get(tool.route).json().get("data"), _export(admin)
    person = agency.someone(tool.customer)
    if not (before and config) or person.customer == OUTSIDE:
        return
    if tool.is_shared:
        name = "sharedTools"
        holder = config = {name: config[name]}
    else:
        agent = data(admin.api.get(f"/agents/{before['agentId']}"))["name"]
        [holder], name = [each for each in config["agents"] if each["name"] == agent], "tools"
        holder.pop("linkedTools", None)
        config = {"agents": [holder]}
    [entry] = holder[name] = [e for e in holder[name] if e["toolName"] == before["toolName"]]
    entry["path"] = f"/{tool.design.mark}/{agency.pick('abc')}"
    is_dry = agency.chance(0.3)
    agency.say(person, f"changes {tool.label} in a file{' (dry run)' * is_dry}")
    response = _apply(person, config, dryRun=is_dry)
    is_done = agency.went_through(response, person.acts_for(tool.customer))
    if data(admin.api.get(tool.route))["revision"] != before["revision"]:
        require(is_done and not is_dry, NO_TRESPASS, "the tool changed all the same")
        tool.signer = person.customer
        tool.design.was_saved_by_admin |= not person.customer


@step(1, lambda agency: [tool for tool in agency.tools if not tool.is_shared])
def share(agency):
    inline = agency.pick(tool for tool in agency.tools if not tool.is_shared)
    person = agency.someone(inline.customer)
    agency.say(person, f"shares {inline.label}")
    response = person.api.post(f"{inline.route}/share")
    if agency.went_through(response, person.acts_for(inline.customer)):
        tool = agency.add_tool(data(response), person)
        require(tool.customer == inline.customer, NO_TRESPASS, "it has another owner")
        tool.signer = inline.signer
