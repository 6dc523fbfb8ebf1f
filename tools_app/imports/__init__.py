"""OpenAPI imports: downloaded, parsed in a subprocess, and kept as a draft until saved."""
