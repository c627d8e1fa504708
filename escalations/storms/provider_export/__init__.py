"""Match a payment provider's CSV or .xlsx export to failed steps that the agent cannot check itself.

`table` parses the file, `payments` interprets its rows, and `matching` gives each step a check result.
"""
