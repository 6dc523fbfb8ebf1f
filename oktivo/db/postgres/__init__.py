"""The PostgreSQL backend. Only an installation with the postgres extra can import it."""
