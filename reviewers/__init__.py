"""People and their access: accounts, teams, queues, grants, tokens and the audit log."""
