"""Tests of grouping by cause and of counting working hours."""
