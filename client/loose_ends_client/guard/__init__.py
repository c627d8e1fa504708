"""The transaction guard: run declared steps once, or stop and hand over."""
