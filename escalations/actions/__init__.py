"""Every change of state. Pages, API, tasks and commands all call these same functions.

Each takes a keyword-only `actor`, and in one database transaction locks the row, checks permission, checks
state, writes, and appends an Event. Those without an actor are Loose Ends's own, called by the sweep.
"""
