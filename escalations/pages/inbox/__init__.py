"""The inbox: the list of escalations, with its filters, sort orders and saved views."""
