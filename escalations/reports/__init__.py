"""The numbers that managers read. Each is computed from the filters of the list that it links to."""
