"""The tests. Their folders mirror the source, and `support` holds what they share."""
