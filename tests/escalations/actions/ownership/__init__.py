"""Tests of routing, claims, transfers, holds and deadlines."""
