"""Backing an installation up to one file, and restoring that into an empty database."""
