"""Real and stand-in providers for tests of lookups."""
