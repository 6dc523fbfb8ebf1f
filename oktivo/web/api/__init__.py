"""The management API. Each view translates a request to an action or a selector."""
