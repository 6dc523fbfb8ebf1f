"""The tools that every product is given, and the kinds of work that it is timed on."""

from dataclasses import dataclass
from typing import Literal

READ, WRITE, SLOW_READ = "find_slots", "book_slot", "find_slots_slowly"
SAVING_READ = "find_and_save_slot"
LAST_TOOL = "other_13"
TOKEN = "a-token-for-the-benchmark"
# Tools that send the token and get a large reply, with the kB of each. Some pick fields from
# their reply, and some find the token echoed in it.
LARGE_READS = {f"{kind}_{size}": size for kind in ("list", "pick", "echo") for size in (44, 200)}
# Each tool's path at the endpoint.
TOOLS = {
    READ: "/fast/find",
    WRITE: "/fast/book",
    SLOW_READ: "/slow/find",
    SAVING_READ: "/fast/save",
    **{name: f"/large/{name}" for name in LARGE_READS},
    **{f"other_{number}": f"/fast/other{number}" for number in range(4, 14)},
}
DESCRIPTION = "Looks in the clinic's diary. Use it when the caller asks about an appointment."
PARAMETERS = {
    "date": {"type": "string", "description": "The day"},
    "clinic": {"type": "string", "description": "The clinic's name"},
    "note": {"type": "string", "description": "What the caller said"},
    "minutes": {"type": "integer", "description": "How long the visit takes"},
    "urgent": {"type": "boolean", "description": "Whether it can't wait"},
}
SCHEMA = {"type": "object", "properties": PARAMETERS, "required": list(PARAMETERS)}

# load.lua fills these in: a new value for each call, and a conversation for every four.
CALL, CONVERSATION = "@call@", "@conversation@"
ARGUMENTS = {"date": "2030-01-07", "clinic": "North", "note": CALL, "minutes": 30, "urgent": False}


@dataclass(frozen=True)
class Work:
    label: str
    at_once: int
    tool: str = READ
    # Where Oktivo takes it. The peers have only MCP.
    route: Literal["invoke", "mcp", "list"] = "invoke"
    figures: tuple[str, ...] = ("rate",)

    @property
    def seconds(self) -> int:
        # Calls still in flight at the end don't count, so a short run would wrong a slow product.
        return 15 if self.tool == SLOW_READ and "rate" in self.figures else 5


WORK = {
    "reads": Work("Reads, 32 at once", 32),
    "writes": Work("Writes in a conversation, 32 at once", 32, WRITE),
    "saving": Work("Reads with a credential and saved values, 32 at once", 32, SAVING_READ),
    "large-44": Work("44 kB replies, searched for a secret, 32 at once", 32, "list_44"),
    "large-200": Work("200 kB replies, searched for a secret, 32 at once", 32, "list_200"),
    "picked-44": Work("The same 44 kB, with fields picked", 32, "pick_44"),
    "picked-200": Work("The same 200 kB, with fields picked", 32, "pick_200"),
    "echoed-44": Work("The same 44 kB, with the secret in it", 32, "echo_44"),
    "echoed-200": Work("The same 200 kB, with the secret in it", 32, "echo_200"),
    "single": Work("One call at a time", 1, figures=("median",)),
    "slow": Work("500 at once, 200 ms endpoint", 500, SLOW_READ, figures=("rate", "median")),
    "list": Work("A list of 20 tools, 32 at once", 32, route="list"),
    "mcp": Work("Calls over MCP, 32 at once", 32, route="mcp"),
    "memory": Work("Memory, 500 at once", 500, SLOW_READ, figures=("memory",)),
}
