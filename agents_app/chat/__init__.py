"""The chat loop. It is given a model and tools, and doesn't know how they are stored."""
