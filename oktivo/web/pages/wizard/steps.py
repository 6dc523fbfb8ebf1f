"""The wizard's steps, and what each asks in its own words."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from oktivo.accounts.access import Actor
from oktivo.core.importers.names import snake_case
from oktivo.core.kinds import KINDS
from oktivo.web.pages.choices import connection_choices, customer_choices
from oktivo.web.pages.forms import described
from oktivo.web.pages.wizard import inputs as ask
from oktivo.web.pages.wizard import parameters, plain_values, rules
from oktivo.web.pages.wizard.inputs import Column, Input
from tools_app.drafts import ToolDraft

EFFECTS = {
    "read": ("No, it only looks things up", "Such as finding an order."),
    "write": ("Yes, it changes something", "Such as booking a visit."),
    "idempotent_write": ("Yes, but twice is harmless", "Such as setting an address."),
}
_BODY_TYPES = {
    "json": "JSON",
    "form": "Form",
    "multipart": "Multipart",
    "raw": "Raw text",
    "none": "No body",
}
_LIST_STYLES = {
    "repeat": "a=1&a=2",
    "comma": "a=1,2",
    "space": "a=1 2",
    "pipe": "a=1|2",
    "brackets": "a[]=1",
    "keys": "Its own keys",
}


@dataclass(frozen=True, slots=True)
class Section:
    inputs: list[Input]
    # With a summary, it is folded away.
    summary: str = ""
    # As `data-show-when` takes it.
    shown_when: str = ""


@dataclass(frozen=True, slots=True)
class Step:
    name: str
    title: str
    ask: Callable[[Actor, ToolDraft], Iterator[Section]]

    def list_inputs(self, actor: Actor, draft: ToolDraft) -> list[Input]:
        return [each for section in self.ask(actor, draft) for each in section.inputs]


def list_steps(draft: ToolDraft) -> list[Step]:
    traits = draft.traits
    steps = [
        Step("basics", "Basic Info", _ask_basics),
        Step("endpoint", "Endpoint", _ask_endpoint),
        Step("body", "Request Body" if traits.has_own_body else "Parameters", _ask_body),
        Step("settings", "Auth & Settings" if traits.has_endpoint else "Settings", _ask_settings),
        Step("agents", "Agents", _ask_owner),
        Step("verify", "Verify & Save" if draft.tool_id else "Verify & Create", _ask_reply),
    ]
    skipped = {"endpoint": not traits.has_endpoint, "agents": draft.is_inline}
    return [step for step in steps if not skipped.get(step.name)]


def _ask_basics(actor: Actor, draft: ToolDraft) -> Iterator[Section]:
    name = ask.text(
        "toolName",
        "Name",
        "What the model calls it. “Look up order” is saved as look_up_order.",
        placeholder="look_up_order",
        class_="mono",
    )
    effects = {key: described(*words) for key, words in EFFECTS.items()}
    effect = ask.choice("effect", "Does it change anything?", effects, "radio-cards")
    if not draft.tool_id:
        # Nothing is chosen for a new tool: a wrong guess would book twice, or never retry.
        effect = replace(effect, show=lambda _: draft.chosen_effect)
    kinds = {
        key: described(kind.title, kind.summary)
        for key, kind in KINDS.items()
        if kind.family == draft.traits.family
    }
    yield Section(
        [
            replace(name, read=lambda entered, _: {"toolName": _read_name(entered)}),
            ask.text(
                "toolDescription",
                "Description",
                "The model reads this to decide when to use the tool. Say what it does, and when.",
                lines=3,
                placeholder="Finds an order by its number. Use it when a caller asks about one.",
            ),
            effect,
            ask.choice("kind", "How does it run?", kinds, "radio-cards"),
        ]
    )
    help_text = "Shown to people in place of the name, such as when they confirm a call."
    yield Section([ask.text("displayName", "Display name", help_text)], "Display name")


def _read_name(entered: str) -> str:
    name = entered.strip()
    is_plain = name.isidentifier() and name.islower()
    return name if is_plain or not name.isascii() else snake_case(name, name)


def _ask_endpoint(actor: Actor, draft: ToolDraft) -> Iterator[Section]:
    traits = draft.traits
    methods = {method: method for method in ("GET", "POST", "PUT", "PATCH", "DELETE")}
    if traits.has_own_body:
        help_text = "Write {{name}} for a part that differs from call to call."
        address = ask.url("URL", help_text, "https://api.example.com/orders/{{order_id}}")
    else:
        help_text = "Each request is signed, so that your server can tell that it came from here."
        address = ask.url("URL", help_text, "https://example.com/hooks/orders")
    method = ask.choice("method", "Method", methods, "segmented")
    yield Section([address] if traits.always_posts else [method, address])
    yield _ask_slot()
    style = Column("style", "Lists as", choices=_LIST_STYLES)
    help_text = "A key or token is moved to Auth and encrypted, as is any value set to Secret."
    yield Section([ask.pairs("headers", "Headers", help_text, "header")], "Headers")
    query = ask.pairs("query", "Query", "Added to the URL, after a “?”.", "query value", style)
    yield Section([query], "Query")
    yield _ask_mock("No endpoint yet? Use a mock")


def _ask_slot() -> Section:
    slot = ask.optional_id(
        "connectionSlot",
        "Slot",
        "A short name for that system, such as pms. Each agent then chooses its own connection "
        "for it. If the address differs too, write only the path as the URL, such as /visits.",
    )
    lowered = replace(slot, read=lambda entered, values: slot.read(entered.lower(), values))
    return Section([lowered], "Does each customer have their own address or key?")


def _ask_mock(summary: str) -> Section:
    return Section(
        [
            ask.flag("mock", "Answer with a mock", "Nothing is sent, so no URL or test is needed."),
            plain_values.mock_answer(),
        ],
        summary,
    )


def _ask_body(actor: Actor, draft: ToolDraft) -> Iterator[Section]:
    yield Section(
        [parameters.raw_editor() if draft.edits_raw_schema else parameters.builder(draft)]
    )
    if draft.traits.has_own_body:
        yield Section([ask.choice("bodyType", "Send the body as", _BODY_TYPES, "segmented")])
        omit = ask.flag("omitEmptyBody", "Send no body when all its fields are left out")
        yield Section([omit], shown_when="bodyType=json,form,multipart")
        template = ask.text(
            "bodyTemplate",
            "Body",
            "Leave it empty to send the parameters as they are.",
            lines=7,
            class_="mono",
            spellcheck="false",
            placeholder='{"order": {"id": "{{order_id}}"}}',
            data_variables=True,
        )
        yield Section([template], shown_when="bodyType=json,form,multipart,raw")
    yield Section(
        [
            plain_values.fixed_values(),
            ask.names(
                "sendNull",
                "Send null for",
                "Parameters, separated by commas. Any other null is left out.",
            ),
            ask.flag(
                "strict",
                "Strict",
                "Holds the model exactly to the parameters, each of which needs a description.",
            ),
        ],
        "Fixed values and strictness",
    )


def _ask_settings(actor: Actor, draft: ToolDraft) -> Iterator[Section]:
    has_endpoint = draft.traits.has_endpoint
    attached_id = draft.opened_fields.get("connectionId")
    asks_credential = has_endpoint and not draft.values["connectionSlot"]
    if asks_credential and (connections := connection_choices(actor, attached_id)):
        choices = {"": "Enter one below, or choose a saved connection", **dict(connections)}
        yield Section([ask.choice("connectionId", "Credential", choices)])
    read_back = ask.text(
        "readBack",
        "Read it back to the caller first",
        "The agent is told to say this, and the tool runs only if the caller then answers without "
        "a no. Leave it empty to run straight away.",
        lines=2,
        placeholder="{{start}} for {{name}}. Shall I book it?",
    )
    approval = ask.flag(
        "requiresConfirmation",
        "Ask a person before it runs",
        "The call waits under Logs, Needs attention, until an admin or editor approves it "
        "there. In a chat, the user approves it in your app. The model never can. To ask "
        "a caller on the phone, use the read-back above.",
    )
    # A look-up seldom needs anyone's yes, so only a write shows these unfolded.
    is_read = draft.values["effect"] == "read"
    yield Section([read_back, approval], "Read-back and approval" if is_read else "")
    yield Section([rules.ask_requires(actor, draft)], "When it may run")
    yield Section(
        [
            ask.spoken_line("start", "When it starts", "One moment while I check."),
            ask.spoken_line("delayed", "When it is slow", "Still working on it."),
            ask.spoken_line("failed", "When it fails", "I can't reach that system right now."),
        ],
        "What the agent says",
    )
    window_help = "The same write in one conversation is sent once in this time. 0 turns it off."
    yield Section(
        [
            ask.number(
                "timeoutMs",
                "Timeout in seconds",
                "For the whole call. Up to 30, or 300 if it carries on in the background.",
                1,
                300,
            ),
            ask.number(
                "answerAfterMs",
                "Carry on in the background after this many seconds",
                "The agent then talks on, and hears the result later. Leave it empty to wait.",
                0,
                30,
                is_optional=True,
            ),
            ask.flag("retryOnFailure", "Retry when it fails", "Only when that is safe."),
            ask.number("maxRetries", "Most retries", "All within the timeout.", 0, 5),
            ask.number("repeatWindowMs", "Repeat window in seconds", window_help, 0, 86_400),
            ask.number(
                "maxCallsPerConversation",
                "Most calls in a conversation",
                "Leave it empty for no limit.",
                1,
                1_000_000,
                is_optional=True,
            ),
            *rules.ask_caller_limit(),
        ],
        "Timeout, retries and limits",
    )
    yield Section(
        [
            ask.names("sensitiveParams", "Mask in logs", "Parameters, separated by commas."),
            ask.flag(
                "autoMask",
                "Mask card numbers, passwords and tokens in logs",
                "The endpoint and the model still get them.",
            ),
            ask.flag("logBodies", "Log arguments and replies"),
        ],
        "Privacy",
    )
    if not has_endpoint:
        yield _ask_mock("Mock")
    yield Section(
        [
            ask.flag("isActive", "Active", "No agent can use a tool that is switched off."),
            ask.flag(
                "hidden",
                "Hide it from the model",
                "It then runs only at the start of a call, for agents that choose it for that.",
            ),
            ask.optional_id("parentToolId", "Parent tool's ID", "Deleting it deletes this too."),
        ],
        "Status and parent",
    )


def _ask_owner(actor: Actor, draft: ToolDraft) -> Iterator[Section]:
    if not actor.is_org_admin:
        return
    customers = dict(customer_choices(actor))
    has_choice = len(customers) > 1 or draft.opened_fields.get("customerUID")
    if has_choice:
        choices = {"": "The whole organization", **customers}
        owner = ask.choice("customerUID", "Belongs to", choices)
        owner.field.help_text = "If it uses one customer's account, choose that customer."
        yield Section([owner])
    yield Section([ask_open_to_all()], shown_when="customerUID=" if has_choice else "")


def ask_open_to_all() -> Input:
    return ask.flag(
        "openToAll",
        "Let every customer use it",
        "Their staff can then see it, test it with its credential, and give it to their agents. "
        "Switched off, it stays only with customers that an admin gave it to. The others' agents "
        "lose it, in published versions too.",
    )


def _ask_reply(actor: Actor, draft: ToolDraft) -> Iterator[Section]:
    yield Section(
        [
            ask.picks(
                "responseFields",
                "Fields for the model",
                "With none, it gets the whole reply. A path is written in JMESPath.",
                "field",
            ),
            ask.names("requiredFields", "Fail without", "Of those fields, separated by commas."),
            ask.picks(
                "saveFields",
                "Remember for the conversation",
                "Other tools can then use {{saved.name}}.",
                "saved value",
            ),
            ask.text(
                "failWhen",
                "Count it as a failure when",
                "For an API that answers 200 even when it fails.",
                class_="mono",
                placeholder="status == 'error'",
            ),
        ],
        "Rules for the reply",
    )
    if draft.values["effect"] == "read" or draft.values["replyRequires"]:
        yield Section([rules.ask_reply_requires()], "Whose reply it must be")
