"""Paths that a deployment of 0.1.0 may name. Each forwards to its module in `loose_ends`."""
