"""Tests of the project package: infrastructure, operations and the demo."""
