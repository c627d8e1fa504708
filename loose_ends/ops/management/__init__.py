"""The management commands that set up, run and back up an installation."""
