"""Four made-up weeks, so that the demo's reports have something to tell."""
