"""Oktivo beside FastMCP and MCP Toolbox, on one core each. Run it with `make bench`."""
