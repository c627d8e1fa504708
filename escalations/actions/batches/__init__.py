"""Actions that apply one decision to many escalations, or record many checks from a provider's export."""
