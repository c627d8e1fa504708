"""Tests of the demo, its shop and its agent."""
