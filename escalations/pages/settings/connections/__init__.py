"""Settings › Connections: the providers that Loose Ends reads, and their lookups."""
