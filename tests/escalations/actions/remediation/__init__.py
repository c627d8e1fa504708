"""Tests of decisions, approvals, callbacks, results and closings."""
