"""Database helpers that every app shares. They know none of the models."""
