"""The shop's agent. It knows Loose Ends and the shop by HTTP alone, as an agent of your own would.

Start with checkout.py. Nothing here handles a reviewer's decision: the guard carries each one out with the
functions that the transaction declares.
"""
