"""Tests of deciding many escalations at once."""
