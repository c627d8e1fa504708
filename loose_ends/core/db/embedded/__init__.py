"""The private PostgreSQL that is started when no database URL is set."""
