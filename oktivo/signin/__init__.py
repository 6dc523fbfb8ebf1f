"""Second factors, single sign-on, and what an organization requires of a sign-in."""
