"""The page of one escalation: its views, and the data for each of its sections."""
