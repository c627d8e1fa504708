"""Telling people what needs them, by email and through a queue's chat and pager addresses.

An action writes a notice beside its event (`notices`). The worker works out who must hear (`audience`),
gathers what it can into shared messages (`coalescing`) and sends them (`sending`).
"""
