"""Running an installation: the command line, the supervisor, backups and `doctor`."""
