"""Drop items from a message that has too many, without making anything look safer than it is."""

from collections import defaultdict
from copy import deepcopy
from datetime import UTC, datetime

from .clock_correction import Json, objects, read_time, transaction_in
from .shortened import beginning, digest, shorten

# The server's limits for one request.
_MOST_STEPS, _MOST_RECORDS, _MOST_FACTS = 200, 5000, 50_000
_RECORDS = ("attempts", "checks")
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


def is_within_limits(body: Json) -> bool:
    transaction = transaction_in(body)
    facts = max(len(objects(transaction, name)) for name in ("expectations", "preconditions"))
    return _count_records(transaction) <= _MOST_RECORDS and facts <= _MOST_FACTS and not _surplus_steps(body)


def with_fewer_items(body: Json, most: int | None) -> Json:
    """Return a copy with about `most` items of each kind. With None, drop only steps over the limit."""
    body = deepcopy(body)
    _limit_steps(body)
    if most is None:
        return body
    transaction = transaction_in(body)
    if _count_records(transaction) > most:
        steps = objects(transaction, "steps")
        for step in steps:
            _limit_records(step, most // (len(_RECORDS) * len(steps)))
    most = max(most, 20)
    _limit_expectations(transaction, most)
    _limit_preconditions(transaction, most)
    if isinstance(references := transaction.get("references"), dict):
        kept = {beginning(name, 2000): value for name, value in list(references.items())[:most]}
        left_out = len(references) - len(kept)
        transaction["references"] = kept | ({"[shortened]": f"{left_out:,} more"} if left_out else {})
    return body


def _count_records(transaction: Json) -> int:
    return sum(len(objects(step, name)) for step in objects(transaction, "steps") for name in _RECORDS)


def _limit_records(step: Json, newest: int) -> None:
    for name in _RECORDS:
        records = objects(step, name)
        in_time = sorted(records, key=lambda record: read_time(record.get("at")) or _LONG_AGO)
        recent = in_time[max(0, len(in_time) - newest) :]
        kept = {id(record) for record in (*_decisive_records(in_time), *recent)}
        if len(kept) < len(records):
            step[name] = [record for record in records if id(record) in kept]
            step["records_left_out"] = step.get("records_left_out", 0) + len(records) - len(kept)


def _decisive_records(records: list[Json]) -> list[Json]:
    """Return the records that can affect a verdict: each kind's first, last, and any that differ."""
    sorts = defaultdict(list)
    for record in records:
        sort = (str(record.get(name)).lower() for name in ("outcome", "result", "method", "authoritative"))
        sorts[tuple(sort)].append(record)
    found = []
    for alike in sorts.values():
        found += [alike[0], last := alike[-1]]
        for name in ("idempotency_key", "input", "reference", "lag_seconds"):
            found += [each for each in alike if each.get(name) != last.get(name)][-1:]
    return found


def _limit_expectations(transaction: Json, most: int) -> None:
    expectations = objects(transaction, "expectations")
    if len(expectations) > most:
        expectations.sort(key=lambda each: digest(each.get("expected")) == digest(each.get("observed")))
        # Add an expectation that can never be met, so that the rest cannot close the escalation alone.
        placeholder = {
            "id": "[shortened]",
            "description": f"{len(expectations) - most:,} more expectations, too many to send",
            "expected": shorten([each.get("id") for each in expectations[most:]], 200),
        }
        transaction["expectations"] = [*expectations[:most], placeholder]


def _limit_preconditions(transaction: Json, most: int) -> None:
    preconditions = sorted(
        objects(transaction, "preconditions"), key=lambda each: each.get("met") is not False
    )
    if len(preconditions) > most:
        placeholder = {"description": f"[shortened] {len(preconditions) - most:,} more, too many to send"}
        transaction["preconditions"] = [*preconditions[:most], placeholder]


def _surplus_steps(body: Json) -> set[str]:
    """Return the ids of a handoff's steps over the limit. Failed and in-doubt steps are kept first."""
    listed = [*objects(transaction_in(body), "steps"), *objects(body, "paused_actions")]
    if "key" not in body or len(listed) <= _MOST_STEPS:
        return set()

    def rank(step: Json) -> tuple[bool, bool, bool]:
        outcomes = {str(attempt.get("outcome")) for attempt in objects(step, "attempts")}
        return str(step.get("id")) != str(body.get("failed_step")), outcomes <= {"succeeded"}, not outcomes

    forward = dict.fromkeys(
        str(step.get("id")) for step in sorted(listed, key=rank) if not step.get("undoes")
    )
    surplus = set(list(forward)[_MOST_STEPS:])
    return surplus | {str(step.get("id")) for step in listed if str(step.get("undoes")) in surplus}


def _limit_steps(body: Json) -> None:
    """Drop steps over the limit. Then offer only verify and abort, since other plans need every step."""
    if not (surplus := _surplus_steps(body)):
        return
    for holder, name in (transaction_in(body), "steps"), (body, "paused_actions"):
        holder[name] = [each for each in objects(holder, name) if str(each.get("id")) not in surplus]
    body["remediations"] = ["verify", "abort"]
    body["summary"] = (
        f"[shortened] {len(surplus):,} steps are left out, because the limit is {_MOST_STEPS}. "
        f"This can only be stopped, or finished by hand. {body.get('summary') or ''}"
    ).strip()
