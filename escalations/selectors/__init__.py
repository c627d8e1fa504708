"""Queries that several pages, API routes and actions share."""
