"""A seeded simulation of the client and the server under faults. See docs/simulation.md."""
