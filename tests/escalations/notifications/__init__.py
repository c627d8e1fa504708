"""Tests of who is notified, and of sending by mail and to chat services."""
