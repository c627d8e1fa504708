"""Tests of the database layer, configuration, logs, the broker and outbound HTTP."""
