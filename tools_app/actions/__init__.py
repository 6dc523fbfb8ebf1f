"""The one write path for tools, links and an agent's choice of tools."""
