"""The drill's agents. Each is a process that uses Loose Ends only through the client and HTTP."""
