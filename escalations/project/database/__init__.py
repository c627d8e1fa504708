"""The database backend, and the embedded PostgreSQL that it starts on demand."""
