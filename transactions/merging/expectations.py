"""Merges expectations and their observations. Do this after the steps: it reads their new attempts."""

from collections.abc import Sequence
from datetime import datetime

from loose_ends.core.refusals import Invalid
from loose_ends_client.rules import dated
from loose_ends_client.shortened import digest
from transactions.evidence import ExpectationEvidence
from transactions.merging.arrival import Arrival
from transactions.models import Attempt, Expectation, Observation, Start
from transactions.schemas.evidence import PostedExpectation


def merge_expectations(arrival: Arrival, posted: Sequence[PostedExpectation]) -> None:
    if not posted:
        return
    acts: list[Attempt | Start] = []
    for step in arrival.evidence.steps.values():
        acts += [*step.attempts, *step.starts]
    last_act = max((act.arrival for act in acts), default=0)
    last_act_at = max((act.at for act in acts), default=None)

    for index, each in enumerate(posted):
        path = f"{arrival.prefix}expectations[{index}]"
        if (stored := arrival.evidence.expectations.get(each.id)) and stored.row.erased:
            # Any value would differ from an erased one, so a mere repeat would reopen the escalation.
            arrival.warn(f"{path} was erased, so nothing can be compared with it. This was not stored.")
            continue
        expectation = _declare(arrival, each, path)
        if each.observed is None or _is_repeat(expectation, each, last_act, last_act_at):
            continue
        if each.observed_at:
            arrival.warn_if_ahead(f"{path}.observed_at", each.observed_at)
        row = Observation(
            expectation=expectation.row,
            arrival=arrival.number,
            **dated(each.observed_at or arrival.now, arrival.now),
            value=each.observed,
            made_by=arrival.reviewer,
        )
        expectation.observations.append(row)
        arrival.add(row)


def _declare(arrival: Arrival, posted: PostedExpectation, path: str) -> ExpectationEvidence:
    evidence = arrival.evidence
    expectation = evidence.expectations.get(posted.id)
    if expectation is None:
        if arrival.reviewer:
            raise Invalid(f"{path}.id", f"There is no expectation “{posted.id}”.")
        row = Expectation(transaction=evidence.transaction, external_id=posted.id)
        expectation = evidence.expectations[posted.id] = ExpectationEvidence(row)
        arrival.add(row)
    declared = {name: getattr(posted, name) for name in ("description", "system", "step", "expected")}
    arrival.fill(expectation.row, declared, path)
    if posted.step and posted.step not in evidence.steps:
        arrival.warn(f"{path}.step names no step, so it must be observed after the transaction's last write.")
    if expectation.row.expected is None:
        arrival.warn(f"{path}.expected is missing, so no observation can meet it.")
    return expectation


def _is_repeat(
    expectation: ExpectationEvidence, posted: PostedExpectation, last_act: int, last_act_at: datetime | None
) -> bool:
    value = digest(posted.observed)
    if posted.observed_at:
        return any(
            (seen.stated_at or seen.at) == posted.observed_at and digest(seen.value) == value
            for seen in expectation.observations
        )
    # An undated observation is new only if its value changed or a step ran since. Otherwise an agent that
    # resends a request would cancel a decision each time.
    newest = expectation.newest
    if newest is None or digest(newest.value) != value:
        return False
    return newest.arrival >= last_act and (last_act_at is None or newest.at >= last_act_at)
