"""Looking steps up at their providers, through connections, and storing what is found as checks."""
