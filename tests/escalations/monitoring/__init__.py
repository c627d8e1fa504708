"""Tests of the metrics, and of the banner that reports a missing process."""
