"""The pages about recurring failures and about how complete each agent's handoffs are."""
