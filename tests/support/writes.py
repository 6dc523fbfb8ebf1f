"""What the tests of writes share."""

SLOT = {"slot": "S7"}
