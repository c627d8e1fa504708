class SetupError(Exception):
    """Something an administrator must put right. The command line prints it as one line."""
