"""Starts and stops real processes for the tests, the benchmark and the drill. It is not in the wheel."""
