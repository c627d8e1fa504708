class SetupError(Exception):
    """A problem that an administrator must fix. The command line prints it as one line."""
