"""Permits: an agent asks before each write, and reports how the write ended."""
