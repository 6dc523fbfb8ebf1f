from agents_app.models.agent import Agent
from agents_app.models.conversation import Conversation

__all__ = ["Agent", "Conversation"]
