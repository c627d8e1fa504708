"""Actions that change configuration: agents, passwords, queues, routing rules, runbooks and tokens."""
