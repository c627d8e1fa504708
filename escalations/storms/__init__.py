"""Many escalations with one cause: their groups, and what a batch or a provider's export makes of them."""
