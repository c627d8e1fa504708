"""Tests of grouping a storm's escalations, and of settling them from a provider's export."""
