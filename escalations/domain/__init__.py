"""The business rules of escalations: routing, approvals, causes, summaries and timing."""
