"""Requests to the outside, each through the address guard. No Django."""
