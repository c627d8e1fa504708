"""Tests of receiving handoffs, progress records and later evidence."""
