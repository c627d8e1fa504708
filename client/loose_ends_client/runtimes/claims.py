"""Claim an adapter's work at Loose Ends, so that a second journal repeats none of its calls.

A model gives its calls new ids each time, so a request with a `request_id` is claimed as a whole. Where the
runtime keeps calls outside the journal, and can give the same one to another process, each is claimed too.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..errors import Busy, Refused, RunStopped, Unreachable, UsageError
from ..escalation import Escalation, escalation_of
from ..guard.claiming import Claim, describe_claim, ending_of
from ..guard.declaration import Budget
from ..guard.progress import Progress
from ..guard.second_journal import doubt, follow_refusal, refusal_after_restore
from ..record import Json, Record
from ..values import plain
from .calls import Limits, ToolCall, digest
from .store import LOCK_WAIT, Store, StoredCall

_DEFAULT_TIMEOUT = 60
_OTHER_ARGUMENTS = "Another process has used this call's id for other arguments, so it was not run."
_SET_ASIDE = "A person has dealt with this call. It may have taken effect, so do not repeat it."


class Elsewhere(RunStopped):
    """This process must leave the run: another journal has it, or Loose Ends cannot say whether one has.

    `error` is the reason that Loose Ends could not say, and `escalation` the other journal's, if it has one.
    `ending` is how that journal's work ended, if it was not handed over.
    """

    def __init__(
        self,
        why: str,
        *,
        error: Exception | None = None,
        escalation: Escalation | None = None,
        ending: str = "",
    ) -> None:
        super().__init__(why)
        self.error, self.escalation, self.ending = error, escalation, ending
        self.waits_on = (escalation,) if escalation and escalation.state != "closed" else ()

    def status(self) -> str:
        """Return the status of the other journal's run, or raise the `error`."""
        if self.error:
            raise self.error from None
        # A run that went on after its escalation would have been reported as finished.
        return "escalated" if self.waits_on else "stopped" if self.escalation else "finished"


class RunClaims:
    """Each claim's state is in a record of its own, which is locked only briefly, and last."""

    def __init__(self, store: Store, *, of_calls: bool) -> None:
        self._store, self._of_calls = store, of_calls
        # By run, for those that this process is driving: why it must leave the run, if it must.
        self._left: dict[str, Elsewhere | None] = {}

    @contextmanager
    def driving(self, run_id: str) -> Iterator[None]:
        """Raise Elsewhere from the block if a call did, even though the runtime swallowed it."""
        self._left[run_id] = None
        try:
            yield
        finally:
            if left := self._left.pop(run_id, None):
                raise left

    def require_here(self, run_id: str) -> None:
        if left := self._left.get(run_id):
            raise left

    def take_request(self, run_id: str, request_id: str, input: Any) -> None:
        """Claim a request before the model sees it. Raises Elsewhere if another journal has dealt with it."""
        if self._store.backend.claims.mode != "off":
            key = _request_key(self._store, run_id, request_id)
            claim = self._claim(key, *self._longest_of_any_tool())
            claim.state |= describe_claim(self._store.backend, key, self._store.name, {"input": plain(input)})
            self._take_request(run_id, claim)

    def open_call(self, handle: str, stored: StoredCall, call: ToolCall, limits: Limits | None) -> None:
        """Settle whether a call that is new to this journal may run. If not, set its status."""
        store, guarding = self._store, stored.guarding
        if stored.standing or store.backend.claims.mode == "off":
            return
        needs_approval = guarding.pausable.get(stored.step, {}).get("needs_approval")
        request = self._of_request(stored.run, *self._longest(stored.tool, limits))
        refusal: Mapping[str, Any] | None = None
        is_taken_over = request and request.state.get("is_taken_over")
        check_first = request and request.state.get("check_first")
        if request and is_taken_over:
            if not request.state.get("is_handed_over"):
                # The model may have taken so long that yet another journal has taken over.
                self._take_request(stored.run, request)
            refusal = None if needs_approval else {"code": "transaction_interrupted"}
        elif self._of_calls and (stored.warnings or not needs_approval):
            # Another journal also waits for an approval, unless only this one's warnings ask for it.
            asked = {"arguments": plain(call.as_asked)}
            claim = self._claim(_call_key(self._store, handle), *self._longest(stored.tool, limits))
            claim.state |= describe_claim(store.backend, _call_key(self._store, handle), store.name, asked)
            try:
                refusal = self._take(stored.run, claim)
            except UsageError:
                guarding.status, guarding.writing = "escalated", None
                stored.standing, stored.why = "dropped", _OTHER_ARGUMENTS
                return
            if refusal:
                # The other journal may have had no warning, and so may have run the call unapproved.
                guarding.pausable.get(stored.step, {}).pop("needs_approval", None)
            check_first = check_first or claim.state.get("check_first")
        is_same_call = refusal is not None and not is_taken_over
        if check_first and not (refusal or needs_approval or guarding.writing):
            refusal = refusal_after_restore(store.idle_progress(handle, stored), store.backend)
        if refusal:
            self._follow(handle, stored, refusal, is_same_call=is_same_call)

    @contextmanager
    def covering(
        self, handle: str, stored: StoredCall, progress: Progress, limits: Limits | None
    ) -> Iterator[None]:
        """Keep the claims on a call and its request while the guard tries the call."""
        longest, was_refused = self._longest(stored.tool, limits), False

        def cover(pause: float) -> bool:
            nonlocal was_refused
            claims = [
                self._claim(_call_key(self._store, handle), *longest),
                self._of_request(stored.run, *longest),
            ]
            held = [each for each in claims if each and each.state and not each.state.get("is_handed_over")]
            was_refused = not all(each.cover(pause, is_cut_off=False) for each in held)
            return not was_refused

        progress.cover = cover
        yield
        if was_refused and stored.guarding.status == "stopped" and not stored.may_have_written:
            # The journal that takes over has a case of its own, so a retry in this one needs a check first.
            doubt(progress, [stored.step])
            stored.guarding.handoff["reason"] = "unknown_outcome"

    def end_call(self, handle: str, stored: StoredCall) -> None:
        if self._of_calls and stored.guarding.status in ("completed", "compensated"):
            self._end(_call_key(self._store, handle), stored.guarding.status)

    def end_request(self, run_id: str, request_id: str, ending: str = "completed") -> None:
        self._end(_request_key(self._store, run_id, request_id), ending)

    def _take_request(self, run_id: str, claim: Claim) -> None:
        refusal = self._take(run_id, claim)
        if refusal and refusal["code"] in ("transaction_ended", "transaction_escalated"):
            why = f"Another process has dealt with this request of the run {run_id}."
            escalation, ending = self._escalation(run_id, refusal), refusal.get("ending", "")
            raise self._leave(run_id, Elsewhere(why, escalation=escalation, ending=ending))
        if refusal:
            _save(self._store, claim.state["transaction_id"], {"is_taken_over": True})

    def _follow(
        self, handle: str, stored: StoredCall, refusal: Mapping[str, Any], *, is_same_call: bool
    ) -> None:
        guarding, escalation = stored.guarding, self._escalation(stored.run, refusal)
        if escalation and escalation.state != "closed":
            why = f"Another process has handed this call to a person: {escalation.url}"
            raise self._leave(stored.run, Elsewhere(why, escalation=escalation))
        guarding.writing = None
        progress = self._store.idle_progress(handle, stored)
        follow_refusal(progress, refusal)
        if escalation:
            states = {step["id"]: step["state"] for step in escalation.data["transaction"]["steps"]}
            is_done = states.get(stored.step) in ("confirmed", "accepted")
            stored.standing, stored.why = ("done", "") if is_done else ("dropped", _SET_ASIDE)
        if guarding.status != "compensated":
            progress.look(stored.step)
        if is_same_call and guarding.status == "stopped" and progress.assess()[stored.step].state.done:
            guarding.status = "completed"

    def _take(self, run_id: str, claim: Claim) -> Mapping[str, Any] | None:
        with self._asking(run_id):
            refusal = claim.take()
        _save(self._store, claim.state["transaction_id"], claim.state)
        return refusal

    def _escalation(self, run_id: str, refusal: Mapping[str, Any]) -> Escalation | None:
        if "escalation_id" not in refusal:
            return None
        with self._asking(run_id):
            data = self._store.backend.transport.request("GET", f"/escalations/{refusal['escalation_id']}")
        return escalation_of(Record(data["key"], escalation=data))

    @contextmanager
    def _asking(self, run_id: str) -> Iterator[None]:
        """End the run on an error. A model that was told of it could ask for the call under a new id."""
        try:
            yield
        except (Busy, Refused, Unreachable) as error:
            raise self._leave(run_id, Elsewhere(str(error), error=error)) from error

    def _leave(self, run_id: str, why: Elsewhere) -> Elsewhere:
        if run_id in self._left:
            self._left[run_id] = why
        return why

    def _end(self, key: str, ending: str) -> None:
        backend, outbox = self._store.backend, self._store.runner.outbox
        if _is_reportable(state := backend.read(key).kept) and "ending" not in state:
            with backend.locked(key, wait=LOCK_WAIT) as record:
                record.kept["ending"] = ending
                outbox.add(record, "ending", ending_of(state, ending))
                backend.save(record)
                outbox.send(record)

    def _of_request(self, run_id: str, longest_call: float, budget: float) -> Claim | None:
        request_id = self._store.read_run(run_id).request_id
        return (
            self._claim(_request_key(self._store, run_id, request_id), longest_call, budget)
            if request_id
            else None
        )

    def _claim(self, key: str, longest_call: float, budget: float) -> Claim:
        state = self._store.backend.read(key).kept
        return Claim(self._store.backend, state, lambda: _save(self._store, key, state), longest_call, budget)

    def _longest(self, tool: str, limits: Limits | None = None) -> tuple[float, float]:
        """Return the seconds that one try of the tool may take, and its budget's seconds."""
        options = self._store.options(tool, limits)
        return options.get("timeout", _DEFAULT_TIMEOUT), options.get("budget", Budget()).seconds

    def _longest_of_any_tool(self) -> tuple[float, float]:
        # The model needs time too, so this is never less than the defaults.
        timeouts = [self._longest(tool)[0] for tool in self._store.tools]
        return max([_DEFAULT_TIMEOUT, *timeouts]), Budget().seconds


def report_handoff(store: Store, escalation: Record, run_id: str, handles: list[str]) -> None:
    """Queue, ahead of a handoff, the reports that lead a second journal to its escalation."""
    keys = [_call_key(store, handle) for handle in handles]
    if request_id := store.read_run(run_id).request_id:
        keys.append(_request_key(store, run_id, request_id))
    for key in keys:
        if _is_reportable(state := store.backend.read(key).kept):
            store.runner.outbox.add(escalation, "ending", ending_of(state, "escalated", escalation.key))
            _save(store, key, {"is_handed_over": True})


def _save(store: Store, key: str, fields: Json) -> None:
    with store.backend.locked(key, wait=LOCK_WAIT) as record:
        record.adapter, record.kept = store.name, record.kept | fields
        store.backend.save(record)


def _request_key(store: Store, run_id: str, request_id: str) -> str:
    return f"loose-ends/{store.name}/claim/request/{digest(run_id, request_id)}"


def _call_key(store: Store, handle: str) -> str:
    return f"loose-ends/{store.name}/claim/call/{handle}"


def _is_reportable(state: Json) -> bool:
    return "holder" in state and not state.get("is_unsupported")
