"""Pydantic schemas for request bodies: value types, parsing, and posted evidence."""
