"""Agents, their conversations and runners, and the chat loop."""
