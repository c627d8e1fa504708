"""Fixtures and helpers that tests in several folders share."""
