"""Who calls: agents, their conversations, runners and the chat loop."""
