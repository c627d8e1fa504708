"""Plumbing that knows nothing of escalations: environment, logs, Celery, outbound HTTP and the database."""
