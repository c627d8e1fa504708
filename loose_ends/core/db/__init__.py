"""The database backend, and helpers for working with PostgreSQL."""
