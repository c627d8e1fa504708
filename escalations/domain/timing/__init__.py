"""Calculations of when things are due: deadlines, reminders, expiry warnings and automatic checks.

Nothing here writes to the database.
"""
