"""The call doors. Each translates its protocol to `invoke`, and has no rule of its own."""
