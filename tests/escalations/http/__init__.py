"""Tests of who may use each page and API route."""
