"""Tests that no order of events causes a double payment or a false closing."""
