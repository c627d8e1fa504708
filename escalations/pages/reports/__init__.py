"""Managers' pages, and the printed record."""
