"""The apprise runner: a subprocess started for each job, and the only code that imports apprise.

A separate process keeps apprise out of the web server's and the worker's memory and logs, can be killed when
a service hangs, and can have all of its requests routed through the address guard.
"""
