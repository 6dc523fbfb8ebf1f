"""Brings tools up to date with their source: an MCP server, or an OpenAPI document."""
