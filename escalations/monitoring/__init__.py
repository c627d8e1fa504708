"""The health of the installation itself: heartbeats, counters, and work that is waiting for a worker."""
