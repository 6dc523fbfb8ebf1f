"""The Python client. It imports nothing else of Oktivo's, and no Django."""

from oktivo.client.api import AsyncOktivo, Oktivo
from oktivo.client.replies import CallResult, ChatReply, ConversationStart, OktivoError, ToolCall
from oktivo.client.runner import ToolRunner

__all__ = [
    "AsyncOktivo",
    "CallResult",
    "ChatReply",
    "ConversationStart",
    "Oktivo",
    "OktivoError",
    "ToolCall",
    "ToolRunner",
]
