"""Faster ways to run the queries of handoffs, actions, the main pages and the sweep.

This is the only package that may use Django's internals, so run its tests after upgrading Django or psycopg.
Use the plain ORM everywhere else, unless a measurement shows that this saves at least 10%.
"""
