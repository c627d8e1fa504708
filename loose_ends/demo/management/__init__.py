"""The `demo` command, and the commands that it runs as child processes."""
