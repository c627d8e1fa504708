"""The definition of each number in a report. Pages show them, and docs/reports.md links here."""

DEFINITIONS = {
    "open": ("Open", "Cases that have not closed, those on hold or with the agent included."),
    "at_stake": (
        "At stake",
        "The amounts of the transactions that have an open case, as edited by a reviewer. A transaction "
        "counts once, however many cases it has, and a negative amount counts by its size. Currencies are "
        "never added or converted, and a transaction in several counts in the one that rose last.",
    ),
    "unclaimed": (
        "Unclaimed",
        "Open, and nobody is working on it now. An assigned case is unclaimed until that person acts.",
    ),
    "late": ("Late", "Open, and now past its time to claim or its time to close."),
    "age": ("Age", "The time since an open case arrived."),
    "needs_sign_off": (
        "To sign off",
        "Closed by hand or without an answer, and not yet signed off by a manager.",
    ),
    "in_question": (
        "In question",
        "Closed, but later evidence contradicts the closing. A follow-up case was opened, and the "
        "transaction is not settled yet.",
    ),
    "urgent": ("Urgent and unclaimed", "Unclaimed, with a severity of critical or high."),
    "awaiting_approval": ("Needs a second person", "A proposed decision that nobody has approved yet."),
    "unreconciled": (
        "Not as intended",
        "The result was not as expected, an undo did not finish, or the case is labelled with what went "
        "wrong. A closing that was questioned counts once, as its follow-up case.",
    ),
    "recurring": (
        "Recurring failure",
        "A cause that enough transactions in one queue met within a few days. Its numbers are the cases "
        "now in that queue with that cause, by the day they arrived. Requests for approval are left out.",
    ),
    "arrived": (
        "Arrived",
        "Cases opened in the period. Every other number in a report is about these, as they stand now, "
        "except closings and backlog.",
    ),
    "closings": ("Closings", "Cases that closed on those days, whenever they arrived."),
    "backlog": ("Backlog", "Cases that were open at the end of that day, whenever they arrived."),
    "to_claim": (
        "Time to claim",
        "From arrival until somebody first took the case, nights and weekends included. Half were claimed "
        "within the typical time (the median), and 9 in 10 within the longer one (the 90th percentile). "
        "Cases never claimed are left out.",
    ),
    "to_close": (
        "Time to close",
        "From arrival to closing, nights, weekends and holds included. Cases that are still open are left "
        "out, so read it beside their number.",
    ),
    "missed": (
        "Missed a deadline",
        "Was ever past its time to claim or to close, in any queue, even if it has closed since.",
    ),
    "outcomes": (
        "How cases closed",
        "Closed cases, by how they closed. They rest on different evidence, so no rate adds them up.",
    ),
    "patterns": (
        "What went wrong",
        "Cases with each label, as managers have corrected them. One case can have several. A closing that "
        "was questioned counts once, as its follow-up case.",
    ),
    "remediations": (
        "Decisions, and how they ended",
        "Cases in which a person's decision of this kind ended this way, at least once. What a standing "
        "order decided has a row of its own. Automatic checks, and decisions still under way, are left out.",
    ),
    "retry_unneeded": (
        "Retry not needed",
        "The step seemed to have failed, a check found that it had happened, and nobody ran it again.",
    ),
}
