"""The database ENGINE of 0.1.0. It forwards to `loose_ends.core.db`."""
