"""Actions that take in what agents report: handoffs, later evidence and progress on a transaction."""
