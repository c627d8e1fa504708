"""Read-only calculations of when deadlines, reminders, expiry warnings and automatic checks are due."""
