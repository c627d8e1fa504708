"""Tests of the Python client and its guard, against the fake and against a real server."""
