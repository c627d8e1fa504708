"""Tests that optimised queries give the same answers as plain ones."""
