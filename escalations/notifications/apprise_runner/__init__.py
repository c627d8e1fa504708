"""The only code that imports apprise. It runs as a process of its own, for one job.

That keeps apprise out of the web server's and the worker's memory and logs, lets a stuck service be
stopped, and lets all of the process's requests be sent through the address guard.
"""
