"""Registered MCP servers. A tool that is picked from one is an ordinary shared tool."""
