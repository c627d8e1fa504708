"""Makes a few of a filled database's escalations unlike the rest, so that each filter has little to find."""

from datetime import UTC, datetime, timedelta

from bench.samples import FIRST_ORDER, MANAGER
from bench.site import Site

# A little more than a page, because a full page takes longer to show than an empty one.
RARE = 60
_CAUSE = "0123456789abcdef"
_EVENLY_SPREAD = f"""
    SELECT DISTINCT ON (part) id FROM (
        SELECT id, ntile({RARE}) OVER (ORDER BY id) AS part FROM escalations_escalation WHERE {{}}
    ) parts ORDER BY part, id"""
_CHANGE_OPEN = f"""
    WITH changed AS (
        UPDATE escalations_escalation SET
            queue_id = queue.id, counted_in = queue.id, queue_version = queue.version,
            agent_id = (SELECT id FROM transactions_agent WHERE name = 'rare'),
            assignee_id = (SELECT id FROM reviewers_reviewer WHERE email = 'rare@example.com'),
            state = 'awaiting_approval', severity = 'critical', reason = 'approval_required',
            verdict_reason = 'differs', cause = '{_CAUSE}', workflow = 'rare', system = 'rare',
            amount_currency = 'ZAR', amount_value = 9000000, counted_amount = 9000000,
            patterns = '{{duplicate_commitment}}', endings = '{{retry:failed}}', sample = true,
            created_at = now() - interval '2 years', close_due_at = now(), close_missed = true
        FROM reviewers_queue queue
        WHERE queue.slug = 'rare'
            AND escalations_escalation.id IN ({_EVENLY_SPREAD.format("state <> 'closed'")})
        RETURNING transaction_id
    )
    UPDATE transactions_transaction SET amount_currency = 'ZAR', amount_value = 9000000
    WHERE id IN (SELECT transaction_id FROM changed)"""
_CHANGE_CLOSED = f"""
    UPDATE escalations_escalation SET outcome = 'happened', follow_up = 'open'
    WHERE id IN ({_EVENLY_SPREAD.format("outcome = 'attested'")})"""


def add_rare_cases(site: Site) -> None:
    with site.database() as database:
        site.add("queue", "rare", "--owner", MANAGER)
        site.add("agent", "rare", "--queue", "rare")
        site.add("reviewer", "rare@example.com", "--grant=rare:reviewer")
        database.execute(_CHANGE_OPEN)
        database.execute(_CHANGE_CLOSED)
        database.execute("VACUUM (ANALYZE) escalations_escalation")


def rare_filters(size: int) -> dict[str, tuple[str, int]]:
    """Return, for each of the inbox's filters, the value that finds fewest, and how many it must find."""
    today = datetime.now(UTC).date()
    long_ago, tomorrow = str(today - timedelta(days=400)), str(today + timedelta(days=1))
    finding_the_rare = {
        **dict.fromkeys(["queue", "agent", "workflow", "system"], "rare"),
        **dict.fromkeys(["cause", "group"], _CAUSE),
        **dict.fromkeys(["verdict", "part"], "differs"),
        **dict.fromkeys(["to", "open_on"], long_ago),
        **dict.fromkeys(["late", "missed"], "claim,close"),
        **dict.fromkeys(["unreconciled", "questioned", "in_question", "sample"], "yes"),
        "state": "awaiting_approval",
        "severity": "critical",
        "outcome": "happened",
        "assignee": "rare@example.com",
        "currency": "ZAR",
        "min_amount": "1000000",
        "older_than": "400d",
        "pattern": "duplicate_commitment",
        "remediation": "retry:failed",
        "failure": "no",
    }
    finding_none = {"max_amount": "1", "newer_than": "1m", "from": tomorrow}
    finding_none |= {"closed_from": long_ago, "closed_to": tomorrow}
    # Neither answer to the last five is rare. These are their shares of the samples.
    return {
        **{name: (value, RARE) for name, value in finding_the_rare.items()},
        **{name: (value, 0) for name, value in finding_none.items()},
        "q": (f"order-{FIRST_ORDER}", 1),
        "closed": ("no", size // 10),
        "retry_unneeded": ("yes", size // 25),
        "claimed": ("yes", size // 25),
        "ever_claimed": ("no", size // 50),
        "needs_sign_off": ("yes", size // 5),
    }
