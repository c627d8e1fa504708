"""Tests of the wheels, the set-up scripts and the docs."""
