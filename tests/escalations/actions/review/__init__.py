"""Tests of labelling closed escalations and tracking recurring failures."""
