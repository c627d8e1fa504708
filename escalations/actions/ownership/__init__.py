"""Actions on who is responsible for an escalation: claims, holds, transfers and deadlines."""
