"""Actions for learning from escalations: feedback, sign-off and recurring failures."""
