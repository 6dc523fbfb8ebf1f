from agents_app.models.agent import Agent, Binding
from agents_app.models.conversation import Conversation, ConversationCaller, Transcript
from agents_app.models.runner import Runner

__all__ = ["Agent", "Binding", "Conversation", "ConversationCaller", "Runner", "Transcript"]
