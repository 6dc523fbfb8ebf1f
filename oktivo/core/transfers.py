"""`transfer_call`, the built-in tool of an agent that has transfer targets."""

from collections.abc import Sequence

from oktivo.core.agent import Transfer
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.spec import ToolSpec

TRANSFER_TOOL = "transfer_call"


def transfer_spec(transfers: Sequence[Transfer]) -> ToolSpec:
    target = {
        "type": "string",
        "enum": [transfer.name for transfer in transfers],
        "description": "Who takes the call.\n" + "\n".join(map(_describe, transfers)),
    }
    return ToolSpec.parse(
        {
            "toolName": TRANSFER_TOOL,
            "displayName": "Transfer the call",
            "toolDescription": "Transfer the caller to a person or a department.",
            "kind": "local",
            "parameterSchema": {
                "type": "object",
                "properties": {"target": target},
                "required": ["target"],
                "additionalProperties": False,
            },
        }
    )


def answer_transfer(transfers: Sequence[Transfer], arguments: JsonObject) -> JsonObject:
    chosen = next(transfer for transfer in transfers if transfer.name == arguments["target"])
    return {"action": "transfer", "target": chosen.name, "number": chosen.number}


def _describe(transfer: Transfer) -> str:
    key = f" (or when the caller presses {transfer.digit})" if transfer.digit else ""
    return f"- {transfer.name}{': ' if transfer.when else ''}{transfer.when}{key}"
