"""Everything that serves HTTP, and what the pages, the API and the gateway share."""
