"""A pasted cURL command as a tool."""
