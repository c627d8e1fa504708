"""What to ask a connection about a step, what its finding counts as, and when to look again."""
