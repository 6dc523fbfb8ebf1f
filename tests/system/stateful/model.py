"""What may be sent, and who may use what: the manual's rules, with none of the product's code.

The model says only what is forbidden, so a call may be refused for a reason that it doesn't know.
"""

from collections import Counter
from dataclasses import dataclass, field

NO_CRASH = "No page or route answers 500"
NO_FORBIDDEN_WRITE = "The endpoint gets no write that the model forbids"
NO_TRESPASS = "No customer sees or uses another's secret, tool or call"
NO_LEAK = "No secret is in a page, log or result"

# The repeat windows that need no clock: one outlasts a run, and one is over by the next call.
LONG_WINDOW, SHORT_WINDOW = 3_600_000, 1
SECONDS_TO_ASK_THE_CALLER = 5


def require(condition, invariant, detail):
    assert condition, f"{invariant}. But {detail}"


@dataclass(eq=False)
class Design:
    """What no step changes in a tool. Its copies have the same design."""

    # In its description and its path, so that a page or a request shows which tool it is about.
    mark: str
    kind: str
    effect: str
    window: int
    limit: int | None
    is_confirmed: bool
    reads_back: bool
    tokens: set[str] = field(default_factory=set)
    has_slot: bool = False
    was_saved_by_admin: bool = False


@dataclass(eq=False)
class Agent:
    id: str
    label: str
    customer: str
    versions: int = 0
    is_pinned: bool = False
    # The id, owner and token of the connection in its slot.
    binding: tuple[str, str | None, str] | None = None


@dataclass(eq=False)
class Tool:
    id: str
    label: str
    design: Design
    # None when it is organization-wide.
    customer: str | None
    is_shared: bool
    is_open_to_all: bool
    linked_by_admin: set[Agent] = field(default_factory=set)
    # The customer whose member last saved it.
    signer: str | None = None

    @property
    def route(self):
        return f"/{'shared' if self.is_shared else 'dynamic'}-tools/{self.id}"

    def is_there_for(self, customer):
        if self.customer:
            return self.customer == customer
        return self.is_open_to_all or any(a.customer == customer for a in self.linked_by_admin)


@dataclass(frozen=True)
class Ask:
    """What a model asks for."""

    agent: Agent
    conversation: str | None
    name: str
    slot: str


@dataclass(frozen=True)
class Turn:
    """What the caller has just said."""

    number: int
    is_no: bool


@dataclass(eq=False)
class Write:
    log_id: str
    label: str
    ask: Ask
    tool: Tool
    # held, unknown, succeeded or failed
    state: str = "held"
    request: object = None
    status: int | None = None
    # Its agent's when it was held or first sent.
    binding: tuple | None = None
    is_told: bool = False
    is_overtaken: bool = False
    questioned_at: float | None = None
    questioned_turn: int | None = None

    @property
    def design(self):
        return self.tool.design


class Ledger:
    """Every write that was sent or held, in order."""

    def __init__(self):
        self.writes = []
        # The last turn of each agent's conversation, and the read-backs that no call has used.
        self.turns, self.read_backs = Counter(), set()

    def uses(self, ask, tool):
        """Of this tool under any name, or of a copy under this one, in the conversation."""
        return [
            write
            for write in self.beside(ask.agent, ask.conversation)
            if write.tool is tool or (write.ask.name, write.design) == (ask.name, tool.design)
        ]

    def twins(self, ask, tool):
        uses = self.uses(ask, tool) if ask.conversation else []
        return [write for write in uses if write.ask.slot == ask.slot]

    def beside(self, agent, conversation):
        return [
            w for w in self.writes if (w.ask.agent, w.ask.conversation) == (agent, conversation)
        ]

    def objection(self, ask, tool, now, turn=None):
        """Why a new call mustn't be sent, if it mustn't."""
        design = tool.design
        if design.is_confirmed:
            return "nobody has approved it"
        if design.reads_back and not (
            turn and self._read_back(ask, tool, turn.number - 1) in self.read_backs
        ):
            return "it wasn't read back in the turn before"
        if design.reads_back and turn.is_no:
            return "the caller said no"
        if design.limit and not ask.conversation:
            return "it has a limit, and no conversation to count in"
        # A hold that ended unsent doesn't count.
        used = [write for write in self.uses(ask, tool) if write.request or write.state == "held"]
        if design.limit and len(used) >= design.limit:
            return "it is over its limit"
        twins = self.twins(ask, tool)
        if any(twin.state == "unknown" for twin in twins):
            return "the same write may have landed"
        last = twins[-1] if twins else None
        if not last or last.state != "succeeded" or not design.window:
            return None
        if not last.is_overtaken and (design.window == LONG_WINDOW or not last.is_told):
            return "it is already done"
        was_asked = last.questioned_at and now - last.questioned_at >= SECONDS_TO_ASK_THE_CALLER
        has_spoken = turn and last.questioned_turn and turn.number > last.questioned_turn
        if design.effect == "write" and not (was_asked or has_spoken or design.reads_back):
            return "it was done earlier, and the caller hasn't been asked"
        return None

    def objection_to_approval(self, write):
        if write.state != "held":
            return f"its hold has ended as {write.state}"
        twins = self.twins(write.ask, write.tool) if write.design.window else []
        later = twins[twins.index(write) + 1 :] if twins else []
        if any(twin.state in ("succeeded", "unknown") for twin in later):
            return "the hold that replaced it has been sent"
        return None

    def note_read_back(self, ask, tool, turn):
        self.read_backs.add(self._read_back(ask, tool, turn.number))

    def note_agreed(self, ask, tool, turn):
        self.read_backs.discard(self._read_back(ask, tool, turn.number - 1))

    def _read_back(self, ask, tool, number):
        return ask.agent, ask.conversation, tool, ask.slot, number

    def note_sent(self, write, request, status):
        """`status` is None when the endpoint hung up."""
        write.request, write.status = request, status
        if status == 200:
            self.note_success(write)
        elif status is None or (status >= 500 and status not in (501, 503)):
            write.state = "unknown"
        elif write.state != "unknown":
            write.state = "failed"

    def note_success(self, write):
        for other in self.beside(write.ask.agent, write.ask.conversation):
            other.is_overtaken = other is not write
        write.state = "succeeded"

    def note_erasure(self, agent, conversation):
        self.read_backs = {each for each in self.read_backs if each[:2] != (agent, conversation)}
        for write in self.beside(agent, conversation):
            if write.state == "held":
                write.state = "failed"
