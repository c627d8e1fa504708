"""The dialogs through which a person acts on one escalation. `base.Dialog` is the place to start."""
