"""Claim a transaction's id at Loose Ends, so that no other journal repeats its writes.

A claim is a lease. Its holder begins no write that could outlast it, and only after it may another journal
take over, which then runs nothing and hands the transaction to a person.
"""

import logging
import secrets
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any

from ..backend import Backend
from ..claim_requests import Unsupported
from ..clock import backoff
from ..errors import Busy, Refused, Unreachable, UsageError
from ..evidence import comparable
from ..record import Json
from ..redaction import redact
from ..shortened import digest
from .declaration import Transaction, declared

logger = logging.getLogger("loose_ends_client")

_WAIT_FOR_ANOTHER = 600
# The server is asked for this much more time than is used, since its clock is known only roughly.
_CLOCK_MARGIN = 2
_LEAST_SPARE_SECONDS = 5
_MOST_ARGUMENTS = 100
_NAMED = ("transaction_id", "holder", "workflow", "step_ids", "argument_digests")


def describe_claim(
    backend: Backend, id: str, workflow: str, arguments: Json, steps: Iterable[str] = ()
) -> Json:
    """Return the fields that identify a claim. Secrets are redacted first, as a digest could be guessed."""
    shown = redact(comparable(arguments), extra_fields=backend.secret_fields)
    return {
        "transaction_id": id,
        "workflow": workflow.strip()[:255],
        "step_ids": [step for step in steps if step.strip()],
        "argument_digests": {name[:255]: digest(shown[name]) for name in sorted(shown)[:_MOST_ARGUMENTS]},
    }


def ending_of(claim: Json, ending: str, escalation_key: str | None = None) -> Json:
    return {name: claim[name] for name in _NAMED} | {"ending": ending, "escalation_key": escalation_key}


def claim_on(transaction: Transaction, backend: Backend, state: Json, save: Callable[[], None]) -> "Claim":
    longest_call = max(step.timeout for step in declared(transaction).steps.values())
    return Claim(backend, state, save, longest_call, transaction.budget.seconds)


class Claim:
    """One journal's claim. `state` is saved with the transaction's progress, by `save`.

    Besides the fields of `describe_claim`, the state has the `holder`'s secret and, once it is granted,
    `until` and the `boot` by whose clock that counts. `check_first` is set soon after a restore.
    """

    def __init__(
        self, backend: Backend, state: Json, save: Callable[[], None], longest_call: float, budget: float
    ) -> None:
        self._backend, self.state, self._save = backend, state, save
        self._longest_call, self._spare = longest_call, max(budget, _LEAST_SPARE_SECONDS)
        # The server's reason, once it has refused to renew.
        self.refusal: Mapping[str, Any] | None = None

    def take(self) -> Mapping[str, Any] | None:
        """Ask before the first write. Return None to run, or the server's refusal.

        Waits while another journal runs the transaction. Raises Unreachable or Refused if the server cannot
        say, and the transaction may not run unclaimed.
        """
        backend, state = self._backend, self.state
        if "holder" not in state:
            # Saved first, so that after a crash this journal is not taken for another.
            state["holder"] = secrets.token_hex(16)
            self._save()
        give_up_at, tries = backend.clock.elapsed() + _WAIT_FOR_ANOTHER, 0
        while True:
            is_required = backend.claims.mode == "required" or state.get("is_contested", False)
            try:
                refusal = self._ask(0, insist=is_required)
            except (Unreachable, Refused) as error:
                if is_required:
                    error.add_note(f"{state['transaction_id']} could not be claimed, so nothing was run.")
                    raise
                self._note_failure(error)
                return None
            if refusal is None:
                return None
            if refusal["code"] == "transaction_differs":
                raise _used_otherwise(state, refusal)
            if not state.get("is_contested"):
                # From now on an outage is no reason to run it, even in a later call.
                state["is_contested"] = True
                self._save()
            if refusal["code"] != "transaction_in_progress":
                return refusal
            if backend.clock.elapsed() >= give_up_at:
                raise Busy(
                    f"Another process is still working on {state['transaction_id']}. Call again later."
                )
            tries += 1
            backend.clock.sleep(min(backoff(tries, first=0.1, longest=5), refusal["retry_after"]))

    def cover(self, pause: float = 0, *, is_undoing: bool = False, is_cut_off: bool = True) -> bool:
        """Renew the claim if it is short, and return whether it covers this pause and one call.

        If the call `is_cut_off` when the claim ends, half of its timeout is enough to begin.
        """
        state, needed = self.state, pause + self._longest_call
        least = needed / 2 if is_cut_off else needed
        if state.get("is_unsupported") or self.refusal:
            return self.refusal is None
        is_required = self._backend.claims.mode == "required"
        is_untold = is_undoing and not state.get("is_undoing")
        if is_untold or self._seconds_left() < needed + self._spare / 2:
            is_needed = is_required or ("until" in state and self._seconds_left() <= least)
            try:
                self.refusal = self._ask(pause, insist=is_needed, resuming=True, undoing=is_undoing)
            except (Unreachable, Refused) as error:
                self._note_failure(error)
                if is_required and is_untold:
                    return False
            self._save()
        if self.refusal:
            return False
        return self._seconds_left() > least or not (is_required or "until" in state)

    def _seconds_left(self) -> float:
        clock = self._backend.clock
        if self.state.get("boot") != clock.boot():
            return 0
        return float((self.state["until"] - clock.latest()).total_seconds())

    def _ask(self, pause: float, *, insist: bool, **flags: bool) -> Mapping[str, Any] | None:
        backend, state, clock = self._backend, self.state, self._backend.clock
        seconds, sent = pause + self._longest_call + self._spare, clock.elapsed()
        body = {name: state[name] for name in _NAMED} | flags | {"seconds": seconds + _CLOCK_MARGIN}
        try:
            answer = backend.claims.post(backend.transport, clock, "", body, insist=insist)
        except Refused as error:
            if error.status != 409:
                raise
            return error.problem
        until = clock.now() + timedelta(seconds=seconds - (clock.elapsed() - sent))
        state.update(until=until, boot=clock.boot(), is_undoing=flags.get("undoing", False))
        if answer.get("check_first"):
            state["check_first"] = True
        return None

    def _note_failure(self, error: Exception) -> None:
        if isinstance(error, Unsupported) and "until" not in self.state:
            self.state["is_unsupported"] = True
        if not self.state.get("has_warned"):
            self.state["has_warned"] = True
            level = logging.INFO if isinstance(error, Unsupported) else logging.WARNING
            what = "could not be renewed" if "until" in self.state else "could not be made"
            logger.log(level, "The claim on %s %s. %s", self.state["transaction_id"], what, error)


def _used_otherwise(state: Json, refusal: Mapping[str, Any]) -> UsageError:
    id, workflow = state["transaction_id"], state["workflow"]
    if refusal["workflow"] != workflow:
        return UsageError(f"{id} is already used for something else. Give {workflow} other ids.")
    return UsageError(
        f"{id} was begun with another value of {', '.join(refusal['arguments'])}. Nothing was run. "
        "Repeat the first call to resume it, or give a new transaction a new id."
    )
