"""Tests of the `loose-ends` commands: serve, add-*, backup, restore and doctor."""
