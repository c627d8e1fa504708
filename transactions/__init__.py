"""Agents, their transactions and the evidence about them. This app knows nothing of escalations."""
