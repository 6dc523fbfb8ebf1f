from agents_app.models.agent import Agent
from agents_app.models.binding import Binding
from agents_app.models.caller import ConversationCaller
from agents_app.models.conversation import Conversation
from agents_app.models.runner import Runner
from agents_app.models.transcript import Transcript

__all__ = ["Agent", "Binding", "Conversation", "ConversationCaller", "Runner", "Transcript"]
