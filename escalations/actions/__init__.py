"""The functions that change escalations. Pages, the API, tasks and commands all call these same functions.

A typical action takes a keyword-only `actor`. In one database transaction it locks the row, checks
permission, checks state, writes, and appends an Event. Actions with no actor are run by Loose Ends itself.
"""
