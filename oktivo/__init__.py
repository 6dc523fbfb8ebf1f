"""Oktivo, the tool layer for AI voice and chat agents."""
