"""Who calls: agents, their conversations, and the doors that calls come through."""
