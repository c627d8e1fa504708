"""What callers post: value types, the reader that applies them, and the schema of evidence."""
