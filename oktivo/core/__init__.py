"""Pure and typed: no Django, no settings, no I/O."""
