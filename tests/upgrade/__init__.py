"""Tests that each release's stored database upgrades to this version."""
