"""Tests of erasing evidence, and of what happens after a restore."""
