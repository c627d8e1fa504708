"""Actions that take a remediation from a person's decision, through the agent's run, to a closing."""
