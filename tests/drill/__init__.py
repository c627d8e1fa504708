"""Tests that run the fault drill at a small size, and show that each of its checks can fail."""
