"""`oktivo serve --demo`: a sample clinic API, and an organization whose agent uses it."""
