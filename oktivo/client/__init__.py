"""The Python client. It imports nothing else of Oktivo's, and no Django."""

from oktivo.client.api import Oktivo
from oktivo.client.replies import CallResult, ChatReply, OktivoError, ToolCall
from oktivo.client.runner import ToolRunner

__all__ = ["CallResult", "ChatReply", "Oktivo", "OktivoError", "ToolCall", "ToolRunner"]
