"""The shop's agent. It reaches Loose Ends and the shop only over HTTP, as an agent of your own would.

Start with checkout.py. Nothing here handles a reviewer's decision: the guard carries each one out with the
functions that the transaction declares.
"""
