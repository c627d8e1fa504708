"""Who is on call, read from the iCalendar feeds that on-call tools publish."""
