"""Tests of the input that the API accepts, and of its limits."""
