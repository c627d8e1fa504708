"""End-to-end tests, which reach real processes over HTTP."""
