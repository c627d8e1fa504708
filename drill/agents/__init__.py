"""The agents. Each is a process that knows Loose Ends only through the client and HTTP."""
