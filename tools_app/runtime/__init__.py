"""The one call path: `invoke`, and the steps that it is made of."""
