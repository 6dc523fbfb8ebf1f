"""Helpers of `settings`: environment variables, the data directory and the log's format."""
