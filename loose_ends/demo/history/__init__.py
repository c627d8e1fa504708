"""Four weeks of made-up, closed escalations, so that the demo's reports have data."""
