"""Tests of the HTML pages, through Django's test client."""
