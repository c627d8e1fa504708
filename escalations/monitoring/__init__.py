"""How the installation itself is doing: heartbeats, request ids, counts and metrics."""
