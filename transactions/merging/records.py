"""Merges attempts and checks: a repeat is skipped, and nothing stored is ever replaced."""

from collections import defaultdict
from itertools import product

from loose_ends.core.refusals import Conflict, Forbidden, Invalid
from loose_ends_client.rules import AttemptOutcome, CheckMethod, CheckResult, dated, is_new_to, unapproved
from transactions.evidence import StepEvidence, start_record
from transactions.merging.arrival import Arrival
from transactions.merging.repeats import as_first_sent
from transactions.models import Attempt, Check, Start
from transactions.schemas.evidence import PostedAttempt, PostedCheck, PostedStep
from transactions.schemas.parsing import digest


class EvidenceConflict(Conflict):
    def __init__(self, path: str, record_id: str) -> None:
        super().__init__(
            "evidence_conflict",
            f"{path}: the id “{record_id}” is already stored with other content. Give a new record a new id.",
        )


class _Stored:
    """An index of one step's attempts or checks, by content and by id, for detecting repeats."""

    def __init__(self) -> None:
        self._ids_by_content: dict[tuple[str, ...], set[str]] = defaultdict(set)
        self._ids: set[str] = set()

    def add(self, record_id: str, content: str, *optional: str) -> None:
        """Index a record, with and without each `optional` part, since a repeat may omit those."""
        self._ids.add(record_id)
        for said in product(*((part, "") for part in optional)):
            self._ids_by_content[content, *said].add(record_id)

    def conflicts(self, record_id: str, *content: str) -> bool:
        return bool(record_id) and record_id in self._ids and record_id not in self._ids_by_content[content]

    def holds(self, record_id: str, *content: str) -> bool:
        ids = self._ids_by_content[content]
        return record_id in ids or "" in ids or (bool(ids) and not record_id)


class _AttemptDefaults:
    """The key and input of an attempt that gives none: from its start, or the posted or stored step."""

    def __init__(self, step: StepEvidence, posted: PostedStep) -> None:
        self._step = step
        self._inputs = {start: step.input_digest(start) for start in [None, *step.starts]}
        # An agent may post its step with the original key or input after a start has replaced them.
        # A value that was never seen before is not such a repeat, so it is taken as the one used.
        self._posted_key = posted.idempotency.key
        self._posted_input = "" if posted.input is None else step.digest_of(posted.input)
        self._key_is_new = self._posted_key not in step.known_keys()
        self.input_is_new = self._posted_input not in ("", *self._inputs.values())

    def key(self, start: Start | None) -> str:
        believed = self._posted_key if start is None or self._key_is_new else ""
        return believed or self._step.key_under(start)

    def input_digest(self, start: Start | None) -> str:
        believed = self._posted_input if start is None or self.input_is_new else ""
        return believed or self._inputs[start]

    def approved_other_than(self, input_digest: str, start: Start | None) -> bool:
        was_shown = self._step.row.input is not None and not self._step.row.erased
        return start is not None and was_shown and input_digest != self._inputs[start]


def merge_attempts(
    arrival: Arrival, step: StepEvidence, posted: PostedStep, path: str, *, salvaging: bool = False
) -> None:
    if not posted.attempts:
        return
    stored = _Stored()
    for row in step.attempts:
        stored.add(row.external_id, row.digest, row.idempotency_key, row.input_digest)
    defaults, is_inferred = _AttemptDefaults(step, posted), any(row.gained for row in step.attempts)
    unstored_input = posted.input if defaults.input_is_new and not step.row.erased else None

    for index, attempt in enumerate(as_first_sent(posted.attempts, step.attempts, ("error", "response"))):
        where = f"{path}.attempts[{index}]" if path else "result"
        own_input = "" if attempt.input is None else digest(attempt.input)
        record_id, content = attempt.id, (_attempt_digest(attempt), attempt.idempotency_key, own_input)
        if stored.conflicts(record_id, *content):
            arrival.require_agent(where)
            if not salvaging:
                raise EvidenceConflict(where, record_id)
            record_id = ""
        if stored.holds(record_id, *content):
            continue
        arrival.require_agent(where)
        arrival.warn_if_ahead(f"{where}.at", attempt.at)
        dates = dated(attempt.at, arrival.now)
        start = next(
            (s for s in reversed(step.starts) if is_new_to(start_record(s), dates["at"], arrival.number)),
            None,
        )
        input_digest = own_input or defaults.input_digest(start)
        # A slow clock can date an attempt before its run. If the run's own result is the first to report
        # it, and no attempt was inferred in its place, judge it as made during the run.
        started_at = None if is_inferred else arrival.run_started_at
        judged_at = max(dates["at"], started_at or dates["at"])
        judged_start = next((s for s in step.starts if s.at == started_at), start)
        has_other_input = defaults.approved_other_than(input_digest, judged_start if own_input else start)
        left_out_at = step.row.left_out_at or (started_at if arrival.is_abort else None)
        row = Attempt(
            step=step.row,
            external_id=record_id,
            arrival=arrival.number,
            **dates,
            outcome=attempt.outcome,
            unapproved=unapproved(judged_at, left_out_at, has_other_input=has_other_input) or "",
            start=start,
            idempotency_key=attempt.idempotency_key or defaults.key(start),
            input_digest=input_digest,
            input=attempt.input,
            status_code=attempt.status_code,
            error=attempt.error,
            response=attempt.response,
            digest=content[0],
        )
        if not own_input:
            row.input, unstored_input = unstored_input, None
        stored.add(record_id, row.digest, row.idempotency_key, row.input_digest)
        step.attempts.append(row)
        arrival.add(row)


def infer_attempt(
    arrival: Arrival,
    step: StepEvidence,
    outcome: AttemptOutcome,
    start: Start | None = None,
    *,
    has_stopped: bool = False,
) -> None:
    """Record an attempt that the agent did not report, but that we must assume.

    Pass `has_stopped` if the agent has said that the start's run is over.
    """
    current = start or (step.starts[-1] if step.starts else None)
    row = Attempt(
        step=step.row,
        arrival=arrival.number,
        at=arrival.now,
        stated_at=arrival.now if has_stopped else None,
        outcome=outcome,
        gained=True,
        start=start,
        idempotency_key=step.key_under(current),
        input_digest=step.input_digest(current),
        digest=_attempt_digest(PostedAttempt.model_construct(at=arrival.now, outcome=outcome)),
    )
    step.attempts.append(row)
    arrival.add(row)


def merge_checks(
    arrival: Arrival, step: StepEvidence, posted: PostedStep, path: str, *, salvaging: bool = False
) -> None:
    stored = _Stored()
    for row in step.checks if posted.checks else ():
        stored.add(row.external_id, row.digest)
    for index, check in enumerate(as_first_sent(posted.checks, step.checks, ("detail",))):
        where = f"{path}.checks[{index}]".removeprefix(".")
        authoritative = check.method.is_authoritative(check.authoritative)
        content = digest(
            [
                check.at,
                check.method,
                check.result,
                authoritative,
                check.lag_seconds,
                check.reference,
                check.detail,
                # Left out unless it is set, so that digests from before this field stay the same.
                *(["duplicate"] if check.duplicate else []),
            ]
        )
        record_id = "" if salvaging and stored.conflicts(check.id, content) else check.id
        if stored.holds(record_id, content) and not stored.conflicts(record_id, content):
            continue
        _check_maker(arrival, check, where)
        if stored.conflicts(record_id, content):
            raise EvidenceConflict(where, record_id)
        arrival.warn_if_ahead(f"{where}.at", check.at)
        row = Check(
            step=step.row,
            external_id=record_id,
            arrival=arrival.number,
            **dated(check.at, arrival.now),
            method=check.method,
            result=check.result,
            duplicate=check.duplicate,
            authoritative=authoritative,
            lag_seconds=check.lag_seconds,
            reference=check.reference,
            detail=check.detail,
            made_by=arrival.reviewer,
            digest=content,
        )
        stored.add(record_id, content)
        step.checks.append(row)
        arrival.add(row, counts=check.result != CheckResult.INCONCLUSIVE)


def withdraw_check(arrival: Arrival, step: StepEvidence, check: Check, reason: str) -> None:
    row = Check(
        step=step.row,
        arrival=arrival.number,
        at=arrival.now,
        method=CheckMethod.MANUAL,
        result=CheckResult.INCONCLUSIVE,
        authoritative=True,
        detail=reason,
        made_by=arrival.reviewer,
        withdraws=check,
        digest=digest(["withdraws", check.pk]),
    )
    step.checks.append(row)
    arrival.add(row)


def _attempt_digest(attempt: PostedAttempt) -> str:
    return digest([attempt.at, attempt.outcome, attempt.status_code, attempt.error, attempt.response])


def _check_maker(arrival: Arrival, check: PostedCheck, where: str) -> None:
    if check.method != CheckMethod.MANUAL:
        arrival.require_agent(f"{where}.method")
    elif arrival.reviewer is None:
        path, detail = f"{where}.method", "Only a reviewer can add a manual check. Say how the agent looked."
        raise Forbidden(f"{path}: {detail}", errors=[{"path": path, "detail": detail}])
    elif not check.detail.strip():
        raise Invalid(f"{where}.detail", "Say where you looked.")
