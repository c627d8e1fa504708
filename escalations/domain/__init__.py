"""Which queue a new escalation goes to."""
