"""Tests of the escalations app, run inside the test's process unless a file says otherwise."""
