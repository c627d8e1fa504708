"""Tests of signing in, grants, agents and the settings pages."""
