"""Making sure that a process has the right secret key, and changing that key."""
