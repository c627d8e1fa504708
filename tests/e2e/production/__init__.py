"""Tests of the production deployment that the docs describe."""
