"""Call a transaction's functions, and save each call as evidence. No other module calls them."""

import secrets
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, Protocol

from .. import rules
from ..backend import Backend
from ..calling import call
from ..errors import Busy, NotCalled
from ..evidence import comparable
from ..journal import may_lose_locks
from ..record import Guarding, Json
from ..responses import status_of
from ..rules.idempotency import default_key
from ..rules.records import PROCESS_ENDED
from ..values import plain
from . import failures
from .checking import reference_in, run_check, undo_found
from .declaration import Call, Check, DeclaredStep, Found, Transaction, as_check, declared

_LONGEST_RETRY_AFTER = 365 * 86400
_LONGEST_WAIT_FOR_A_HOLDER = 600


class Permitting(Protocol):
    """What a run needs of `guard.permits.Permits`."""

    def take(self, step_id: str, act_before: datetime | None = None) -> bool: ...

    def report(self) -> None: ...


class Progress:
    """A transaction in progress: its saved state, joined with the functions that the agent declared."""

    def __init__(
        self, guarding: Guarding, transaction: Transaction, backend: Backend, save: Callable[[], None]
    ) -> None:
        self.guarding, self.transaction, self.clock, self.save = guarding, transaction, backend.clock, save
        self._may_lose_lock = may_lose_locks(backend.journal)
        self.steps = guarding.steps
        # Set to `Reporter.cover` in an automatic run. Returns whether there is time for a pause and a call.
        self.cover: Callable[[float], bool] = lambda _: True
        # Set if the transaction touches names.
        self.permits: Permitting | None = None
        self._declared = declared(transaction)
        guarding.follow(self.clock)
        if guarding.writing:
            self._wait_for_last_holder()
            # That process has died or run out of time, so its request was sent before now, if at all.
            self.add_attempt(guarding.writing, "unknown", error=PROCESS_ENDED)

    def now(self) -> datetime:
        """Return the time to put on evidence."""
        return self.guarding.now(self.clock)

    def latest_now(self) -> datetime:
        """Return the latest time that it could be now, for testing deadlines."""
        return max(self.now(), self.clock.latest())

    def assess(self) -> dict[str, rules.Assessment]:
        # After a handoff the server judges the authority, which a manager may have renewed.
        authority = self.guarding.status != "escalated" and self.guarding.facts["authority"]
        conditions = rules.Conditions(self.latest_now(), authority["expires_at"] if authority else None)
        steps = [
            rules.read_step({**step, "input": comparable(step["input"])}) for step in self.steps.values()
        ]
        return rules.assess(steps, conditions)

    def case(self, set_aside: frozenset[str] = frozenset()) -> rules.Case:
        steps = tuple(
            replace(each.step, set_aside=rules.SetAside.DROPPED if step_id in set_aside else None)
            for step_id, each in self.assess().items()
        )
        expectations = self.guarding.expectations.values()
        read = tuple(rules.read_expectation(comparable(each), self.now()) for each in expectations)
        return rules.Case(steps, steps[0].id, expectations=read)

    def name(self, step_id: str) -> str:
        return f"“{self.steps[step_id]['name']}”"

    def timeout_of(self, step_id: str) -> float:
        step = self._declaration(step_id)
        return step.timeout if step else 60

    def report_permit(self) -> None:
        if self.permits:
            self.permits.report()

    def check_of(self, step_id: str) -> Check | None:
        step = self._declaration(step_id)
        return self._undos_own_check(step_id) or (step.check if step else None)

    def attempt(self, step_id: str, act_before: datetime | None = None) -> failures.Failure | None:
        """Execute the step once. The caller must know that this is safe, and call `follow_up` next.

        A failure that seems harmless is returned unrecorded if a check can verify it. Until it is recorded,
        the step counts as being written, so a crash leaves it in doubt.
        """
        guarding, was_in_doubt = self.guarding, self.assess()[step_id].state.in_doubt
        guarding.writing = step_id
        if not self.steps[step_id]["attempts"]:
            guarding.first_sent[step_id] = self.now()
        guarding.refused = [each for each in guarding.refused if each != step_id]
        guarding.denied = [each for each in guarding.denied if each != step_id]
        given = self._call(step_id)
        if guarding.permit:
            act_before = min(guarding.permit["until"], act_before or guarding.permit["until"])
        if self._may_lose_lock:
            ends = self.now() + timedelta(seconds=given.timeout)
            guarding.write_by = act_before = min(ends, act_before or ends)
        self.save()
        if act_before is not None:
            left = (act_before - self.latest_now()).total_seconds()
            given = replace(given, timeout=min(given.timeout, left))
            if given.timeout <= 0:
                self.add_attempt(step_id, "not_sent", error="The time allowed for it had passed.")
                return None
        failure = self._execute(step_id, given)
        if failure is None:
            return None
        if failure.is_final:
            guarding.refused.append(step_id)
        # After a temporary failure, a record may belong to an earlier attempt that is still in doubt.
        if failure.denies_write and failure.was_called and (failure.is_final or not was_in_doubt):
            guarding.denied.append(step_id)
        if failure.retry_after:
            pause = timedelta(seconds=min(failure.retry_after, _LONGEST_RETRY_AFTER))
            guarding.not_before[step_id] = self.now() + pause
        if failure.seems_harmless and failure.was_called and self.check_of(step_id):
            self.save()
            return failure
        self.add_failure(step_id, failure)
        return None

    def _execute(self, step_id: str, given: Call) -> failures.Failure | None:
        """Call the step's action. Record a success, or return the failure without recording it."""
        try:
            result = call(self._action(step_id), given, timeout=given.timeout)
            if failure := failures.from_response(result, self.now()):
                return failure
            response, status_code = plain(result), status_of(result)
            if status_code and (failure := failures.from_body(response)):
                return replace(failure, status_code=status_code)
        except Exception as error:
            return failures.from_exception(error, self.now())
        if status_code and (earlier := failures.hidden_by_success(result)):
            self.add_failure(step_id, earlier)
        self._remember(step_id, response)
        self.add_attempt(step_id, "succeeded", status_code=status_code, response=response)
        return None

    def add_failure(self, step_id: str, failure: failures.Failure, before: Json | None = None) -> None:
        """Record a failed attempt, dated just before the check `before` if one has already followed it."""
        self.add_attempt(
            step_id,
            failure.outcome,
            at=before["at"] - timedelta.resolution if before else None,
            error=failure.error,
            status_code=failure.status_code,
            response=failure.response,
        )

    def add_attempt(self, step_id: str, outcome: str, at: datetime | None = None, **facts: Any) -> None:
        step = self.steps[step_id]
        facts["idempotency_key"] = step.get("idempotency", {}).get("key")
        facts["input"] = step["input"] if step_id in self.guarding.edited else None
        step["attempts"].append(_entry(at or self.now(), outcome=outcome, **facts))
        self.guarding.writing = self.guarding.write_by = None
        self.save()

    def look(self, step_id: str) -> str | None:
        """Run and record the step's check, if it has one, and return the result.

        An undo with no check of its own uses its step's, and returns `absent` while that shows no change.
        This is not recorded as proof, because a charge remains after its refund.
        """
        if (check := self.check_of(step_id)) is None:
            return None
        step, subject = self.steps[step_id], step_id
        if step.get("undoes") and not self._undos_own_check(step_id):
            subject = step["undoes"]
        # Date the check by its start, because a slow response may describe any moment since.
        at = self.now()
        found = run_check(check, self._call(subject))
        result = found.result
        if subject != step_id:
            was_seen = any(earlier["result"] == "present" for earlier in self.steps[subject]["checks"])
            found = undo_found(found, was_seen=was_seen)
            is_unchanged = found.result == "inconclusive" and result in ("present", "absent")
            result = "absent" if is_unchanged else found.result
        elif result == "absent" and any(
            each.step.undoes == step_id and each.step.writes for each in self.assess().values()
        ):
            # Our own undo removed the record. If recorded, that would look like someone else's change.
            return result
        record = plain(found.record)
        is_one_record = found.result in ("present", "differs") and not found.duplicate
        if is_one_record and self.guarding.results.get(step_id) is None:
            self._remember(step_id, record)
        reference = found.reference or reference_in(record)
        if reference:
            self.guarding.references[step_id] = str(reference)
        step["checks"].append(_check_entry(at, check, found, reference))
        self.save()
        return result

    def observe(self) -> list[str]:
        """Observe and record each expectation's current value. Return a message for each that failed."""
        problems = []
        for expectation_id, expectation in self.guarding.expectations.items():
            at = self.now()
            try:
                observe = self._declared.expectations[expectation_id].observe
                observed = plain(call(observe, timeout=60))
            except Exception as error:
                problems.append(
                    f"“{expectation['description']}” could not be read: {failures.describe(error)}"
                )
            else:
                expectation.update(observed=observed, observed_at=at)
        self.save()
        return problems

    def test_preconditions(self) -> tuple[bool | None, str]:
        """Return (whether all preconditions hold, why not). The first is None if one raised an error."""
        tested = self.guarding.facts["preconditions"] = []
        for description, test in self._declared.preconditions.items():
            try:
                answer = call(test, timeout=60)
                is_met = bool(answer) and failures.from_response(answer, self.now()) is None
            except Exception as error:
                why = failures.describe(error)
                return None, f"The condition “{description}” could not be tested: {why}"
            tested.append({"description": description, "met": is_met, "at": self.now()})
            if not is_met:
                return False, f"The condition “{description}” does not hold."
        return True, ""

    def add_undo(self, step_id: str, undo_id: str) -> None:
        if undo_id in self.steps:
            return
        step = self.steps[step_id]
        self.steps[undo_id] = {
            "id": undo_id,
            "name": step["compensation"],
            "undoes": step_id,
            **{name: step[name] for name in ("system", "input", "settle_seconds")},
            "attempts": [],
            "checks": [],
        }
        if key := step.get("idempotency"):
            self.steps[undo_id]["idempotency"] = dict(key)
            self.replace_key(undo_id, f"{key['key']}:undo")

    def replace_key(self, step_id: str, key: str) -> None:
        step = self._declaration(step_id)
        lasts = timedelta(seconds=(step and step.key_seconds) or 0)
        self.steps[step_id].setdefault("idempotency", {}).update(key=key, expires_at=self.now() + lasts)

    def _wait_for_last_holder(self) -> None:
        """Wait for the deadline of an unfinished attempt. Its process may have lost the lock and live on."""
        if (write_by := self.guarding.write_by) is None:
            return
        seconds = (write_by - self.now()).total_seconds()
        if seconds > _LONGEST_WAIT_FOR_A_HOLDER:
            self.save()
            raise Busy(
                f"Another process may be writing a step of {self.transaction.id} for {seconds:.0f} more "
                "seconds. Call again later."
            )
        self.clock.sleep(seconds)

    def _declaration(self, step_id: str) -> DeclaredStep | None:
        """Return the step's declaration, or None if the agent's code has changed and no longer has it."""
        return self._declared.steps.get(self.steps[step_id].get("undoes") or step_id)

    def _undos_own_check(self, step_id: str) -> Check | None:
        step = self._declaration(step_id)
        return as_check(step.undo.check) if step and step.undo and self.steps[step_id].get("undoes") else None

    def _action(self, step_id: str) -> Callable[[Call], Any]:
        step = self._declaration(step_id)
        doer = step and (step.undo if self.steps[step_id].get("undoes") else step)
        if doer is None:
            raise NotCalled(f"The agent's code no longer declares {step_id}.")
        return doer.action

    def _call(self, step_id: str) -> Call:
        guarding, step = self.guarding, self.steps[step_id]
        subject = step.get("undoes") or step_id
        key = step.get("idempotency", {}).get("key")
        # Pass copies, so that a function which changes its argument cannot change the evidence.
        results = deepcopy(guarding.results)
        return Call(
            transaction_id=self.transaction.id,
            step=step_id,
            input=deepcopy(self.steps[subject]["input"]),
            idempotency_key=key
            or default_key(guarding.workflow, self.transaction.id, step_id, guarding.agent),
            timeout=self.timeout_of(step_id),
            result=results.get(subject),
            reference=guarding.references.get(subject),
            results=results,
            references=dict(guarding.facts.get("references") or {}),
            at=self.now(),
            first_attempt_at=guarding.first_sent.get(step_id),
        )

    def _remember(self, step_id: str, result: Any) -> None:
        self.guarding.results[step_id] = result
        if reference := reference_in(result):
            self.guarding.references[step_id] = reference


def _check_entry(at: datetime, check: Check, found: Found, reference: str | None) -> Json:
    return _entry(
        at,
        method=check.method,
        result=found.result,
        duplicate=found.duplicate or None,
        authoritative=False if found.tentative else check.authoritative,
        lag_seconds=check.lag_seconds or None,
        reference=reference,
        detail=str(found.detail) or None,
    )


def _entry(at: datetime, **facts: Any) -> Json:
    given = {name: value for name, value in facts.items() if value is not None}
    return {"id": secrets.token_hex(6), "at": at, **given}
