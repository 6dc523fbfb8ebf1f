"""Messages as a page says them. The API names its fields, and a page has only labels."""

import re

from pydantic.alias_generators import to_snake

from oktivo.core.agent import AgentSpec
from oktivo.core.field_roles import label_of
from oktivo.core.spec import ToolSpec

# Labels that a field's own name doesn't give.
_LABELS = {
    "agentId": "Agent",
    "agentIds": "Agents",
    "auth": "Credential",
    "bodyTemplate": "Body",
    "connectionId": "Connection",
    "connectionSlot": "Slot",
    "connections": "Connections",
    "conversationId": "Conversation",
    "customerUID": "Customer",
    "failWhen": "Count it as a failure when",
    "fixedParams": "Fixed values",
    "mockResponse": "Mock answer",
    "origins": "Send it only to",
    "responseFields": "Fields for the model",
    "saveFields": "Remember for the conversation",
    "toolCallbackUrl": "Callback URL",
    "url": "URL",
}
_FIELDS = {
    *_LABELS,
    *(each.alias for model in (ToolSpec, AgentSpec) for each in model.model_fields.values()),
}
# Whole phrases are replaced, never a lone name, which may be a parameter of the user's own.
_PLAINER = {
    "^toolName is required": "Give the tool a name",
    "^toolDescription is required": "Say what the tool does",
    "^baseUrl is required": "Enter the address that the request goes to",
    "^customerUID is required": "Choose a customer",
    "^origins is required": "Enter the address that it may be sent to",
    r"^model\.connectionId is required": "Enter the provider's API key",
    r"^(\S+\.)?auth\.token is required": "Enter the token or key",
    r"^(?:\S+\.)?auth\.secrets\.(\S+) is required": r"Enter the value of the secret \1",
    r"^(headers|query)\.\S+ is required": r"Give each row of the \1 a name",
    r"^At properties\.(\S+): A strict tool needs a description for every parameter": (
        r"Describe \1, so that the model knows what to put there"
    ),
    r"^At properties\.": "",
    r"(?<=\w)\.(items\.)?properties\.(?=\w)": ".",
    "bodyTemplate is never sent: .*": "The body is never sent, since “No body” is chosen",
    "maxRetries has no effect .*": "Nothing is retried until “Retry when it fails” is ticked",
    r"^(\S+) is never sent: no placeholder uses it": (
        r"\1 is never sent. Write {{\1}} where it belongs, in the URL, a header or the body"
    ),
    r" \(answerAfterMs\)": "",
    "isn't one of responseFields": "isn't one of the fields for the model",
    "Move the query from baseUrl to the end of path": "Move the query to the end of the URL",
    "Put the scheme and host in baseUrl, and only the rest here": "Enter one address only",
    "add the name to sendNull": "add the name to “Send null for”",
    "Its inputSchema isn't an object, or is": "Its parameters aren't an object, or are",
    "logBodies was off": "“Log arguments and replies” was off",
    r"(matched|match|that) failWhen": r"\1 the rule for a failure",
    "the agent's toolCallbackUrl": "the agent's callback URL",
    r"the agent's model\.baseUrl": "the base URL of the agent's chat model",
    "No conversationId, so": "The call named no conversation, so",
    "Send exactly one of callerNumber, .*": "Give a phone number, a user or a conversation",
    "onStart names": "The look-ups at the start include",
    r"\b(it|them|one|secret) in auth\b": r"\1 under Auth",
}
_ABOUT_A_FIELD = re.compile(r"([A-Za-z]+(?:\.[\w-]+)*)(: | is required$)")


def reword(text: str) -> str:
    """A message of the API's, with the page's words in place of any field's name."""
    for pattern, plainer in _PLAINER.items():
        text = re.sub(pattern, plainer, text)
    found = _ABOUT_A_FIELD.match(text)
    if not found or not _is_field(found[1]):
        return text
    label = name_field(found[1])
    return f"{label}: {reword(text[found.end() :])}" if found[2] == ": " else f"Fill in “{label}”"


def name_field(path: str) -> str:
    """`auth.tokenUrl` is "Token URL", and `headers.0.key` is "Headers"."""
    names = re.split(r"\.\d|\[", path)[0].split(".")
    name = names[-1] if names[0] in ("auth", "model", "connections") else names[0]
    label = _LABELS.get(name) or label_of(name, ToolSpec, AgentSpec)
    return re.sub(r"\b(url|id)\b", lambda word: word[0].upper(), label)


def in_words(name: str) -> str:
    """`dateOfBirth` is "date of birth"."""
    return to_snake(name).replace("_", " ")


def _is_field(path: str) -> bool:
    return path.partition(".")[0] in _FIELDS
