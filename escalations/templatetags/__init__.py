"""The template tags and filters that the pages use."""
