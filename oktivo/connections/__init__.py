"""Credentials: encrypted at rest and bound to the origins that they were saved for."""
