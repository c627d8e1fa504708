"""Tests of connections, and of the looks that they make."""
