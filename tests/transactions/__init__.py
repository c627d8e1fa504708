"""Tests of parsing and merging the evidence that agents send."""
