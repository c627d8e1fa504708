"""Tests of the actions that change an escalation, mostly through the API."""
