"""The chat loop. It is handed a model and tools, and knows how neither is stored."""
