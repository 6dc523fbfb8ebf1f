"""Doors that belong to no one app."""
