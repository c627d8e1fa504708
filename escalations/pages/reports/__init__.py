"""The managers' review, report and reconciliation pages, and an escalation's printable record."""
