"""Actions that erase evidence, and that put open work in doubt after a backup is restored."""
