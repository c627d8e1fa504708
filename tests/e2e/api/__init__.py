"""Tests of the API on a real web server, worker and scheduler."""
