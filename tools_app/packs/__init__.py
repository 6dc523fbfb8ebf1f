"""Ready-made tools for well-known services. Each pack is a configuration file in this folder."""
