"""Tools, their links and history, and the runtime that runs them."""
