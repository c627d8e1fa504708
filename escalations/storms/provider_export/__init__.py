"""Reading a provider's own list of what it did, for when the agent cannot look."""
