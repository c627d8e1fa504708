"""The definition of each number in a report. Pages show them, and docs/reports.md links here."""

DEFINITIONS = {
    "open": ("Open", "Escalations that have not closed, those on hold or with the agent included."),
    "at_stake": (
        "At stake",
        "The amounts of the transactions that have an open escalation. A transaction counts once, however "
        "many it has, and a negative amount counts by its size. Currencies are never added or converted.",
    ),
    "unclaimed": (
        "Unclaimed",
        "Open, and claimed by nobody now. Being assigned is not a claim until that person acts.",
    ),
    "late": ("Late", "Open, and now past its time to claim or its time to close."),
    "age": ("Age", "The time since an open escalation arrived."),
    "needs_sign_off": (
        "Needs sign-off",
        "Closed as unknown or attested, which evidence did not settle, and not yet signed off by a manager.",
    ),
    "urgent": ("Urgent and unclaimed", "Unclaimed, with a severity of critical or high."),
    "awaiting_approval": ("Awaiting a second person", "A proposed decision that nobody has approved yet."),
    "unreconciled": (
        "Reconciliation failure",
        "Handed over or returned because reconciling or undoing failed, or labelled with any pattern.",
    ),
    "recurring": (
        "Recurring failure",
        "A cause that enough transactions in one queue met within a few days. Its numbers are the "
        "escalations now in that queue with that cause, by the day they arrived. Requests for approval "
        "are left out.",
    ),
    "arrived": (
        "Arrived",
        "Escalations opened in the period. Every other number in a report is about these, as they stand "
        "now, except closings and backlog.",
    ),
    "closings": ("Closings", "Escalations that closed on those days, whenever they arrived."),
    "backlog": ("Backlog", "Escalations that were open at the end of that day, whenever they arrived."),
    "to_claim": (
        "Time to claim",
        "From arrival to the first claim, around the clock, over the escalations that were ever claimed. "
        "The median and the 90th percentile are interpolated between the two nearest times.",
    ),
    "to_close": (
        "Time to close",
        "From arrival to closing, around the clock and holds included, over the escalations that have "
        "closed. Those still open are left out, so read it beside their number.",
    ),
    "missed": (
        "Missed a deadline",
        "Was ever past its time to claim or to close, in any queue, even if it has closed since.",
    ),
    "outcomes": (
        "Outcomes",
        "Closed escalations, by how they closed. They rest on different evidence, so no rate adds them up.",
    ),
    "patterns": (
        "Patterns",
        "Escalations with each label, as managers have corrected them. One escalation can have several.",
    ),
    "remediations": (
        "Remediations",
        "Escalations in which a person's remediation of this kind ended this way, at least once. Scheduled "
        "looks, and remediations still under way, are left out.",
    ),
    "retry_unneeded": (
        "Retry not needed",
        "No attempt at the failed step reported success, no remediation ran it again, and a deciding check "
        "found that the write had happened.",
    ),
}
