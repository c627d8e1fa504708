"""The queries behind managers' reports. Each count uses the same filters as the list that it links to."""
