"""Actions that change configuration: agents, queues, routing rules, runbooks and tokens."""
