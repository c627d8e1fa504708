"""Notify people by email and through a queue's chat and pager addresses.

An action stores a notice with its event (`notices`). The worker turns each notice into a notification for
each recipient (`recipients`), combines notifications into messages (`coalescing`) and sends them (`sending`),
leaving out what is no longer true (`staleness`). PagerDuty and Alertmanager get incidents instead (`pagers`).
"""
