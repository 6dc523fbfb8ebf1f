"""Remote MCP servers: what is said to one, what it answers, and the tools that it offers."""
