"""The call routes. Each translates its protocol to `invoke`, and has no rule of its own."""
