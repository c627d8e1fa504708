"""The pages for storms: groups of escalations with one cause, batches, and provider export uploads."""
