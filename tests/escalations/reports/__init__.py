"""Tests of the reports' figures, sign-offs and exports."""
