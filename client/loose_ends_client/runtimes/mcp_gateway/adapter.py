"""The runtime adapter. Each call that writes is a run of its own, with one step named after its tool."""

import logging
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from ...client import LooseEnds
from ...errors import Busy, Refused, Unreachable
from ...escalation import Escalation, escalation_of
from ...guard.declaration import Budget
from ...record import Json, Record
from ...rules import Outcome, StepState
from ...runner import Handler
from ..calls import Limits, Resumption, Ruling, ToolCall, ToolOptions
from ..gate import current_call
from ..remediations import Remediations
from ..runs import Runs
from ..store import StoredCall
from . import checks, messages, outcomes, writes
from .connection import NoAnswer
from .history import Entry, History
from .policy import Policy
from .policy_tools import summary_of
from .settings import OtherSettings, Settings
from .writes import Write

logger = logging.getLogger("loose_ends_client")

# Sends the client's own request, with a timeout, and returns the answer. Raises NoAnswer.
Forward = Callable[[float], Json]

_REQUEST = "call"
# Only `Limits` bounds the tries: the gateway allows one at a time.
_MOST_TRIES = 1000
_SECONDS_FOR_A_NAME = 10
_ASKED_AGAIN = "The agent then asked for the same call again, and was not let through."


@dataclass(frozen=True)
class Standing:
    """How a call stands.

    done: it happened. `result` is the tool's own, and `record` what a check found instead.
    failed: it did not happen, and nothing speaks against making it again.
    errored: the tool answered with an error, which shows nothing. Nobody has been asked yet.
    open: a person has it.
    declined: it did not happen or was undone, by a person's decision.
    unclear: its case has closed, and it may have happened.
    """

    kind: Literal["done", "failed", "errored", "open", "declined", "unclear"]
    escalation: Escalation | None = None
    result: Json | None = None
    record: Any = None
    reference: str | None = None
    edited: Json | None = None
    why: str = ""
    is_in_doubt: bool = False


class _OwnRemediations(Remediations):
    """Leaves a decision pending unless this gateway has the settings with which its call was made."""

    def __init__(self, runs: "McpRuns") -> None:
        super().__init__(runs)
        self._require_own, self._logged = runs.require_own, set[str]()

    @contextmanager
    def holding(self, record: Record, kind: str) -> Iterator[Handler]:
        try:
            self._require_own(record.kept["run"])
        except OtherSettings as error:
            if record.key not in self._logged:
                self._logged.add(record.key)
                logger.warning("The decision on %s is left for another gateway. %s", record.key, error)
            raise Busy(str(error)) from None
        with super().holding(record, kind) as handler:
            yield handler


class McpRuns(Runs):
    def __init__(
        self,
        loose_ends: LooseEnds,
        name: str,
        policy: Policy,
        send: checks.Send,
        settings: Mapping[str, str] | None,
    ) -> None:
        super().__init__(loose_ends, name)
        self.name, self.settings = name, Settings(self._store, settings)
        self.history = History(self._store, self.settings)
        self._store.runner.adapters[name] = _OwnRemediations(self)
        self._policy, self._send = policy, send
        self._store.always_offers_verify = False
        for tool in policy.tools:
            self._declare(tool)

    def claim(self, write: Write, entry: Entry) -> None:
        """Claim a call across journals. Raises Elsewhere, or UsageError if another has it on other terms."""
        self._declare(write.tool)
        self._claims.take_request(entry.run, _REQUEST, write.terms + self.settings.id)

    def require_own(self, run_id: str) -> None:
        """Raise OtherSettings if the call may have gone to another server than this gateway's."""
        if self.settings.id:
            entry = self.history.entry_of(run_id)
            self.settings.require_same(entry.settings if entry else "")

    def run(self, write: Write, entry: Entry, forward: Forward, warning: str) -> Json | None:
        """Make a new call, or hold it for approval if there is a warning. Return the tool's answer."""
        self._declare(write.tool)
        call, answers = self._call(entry.run, write.tool, write.arguments), list[Json | None]()
        # The warning is repeated where the approver looks last.
        description = f"{write.policy.consequence or summary_of(write.listed)} {warning}".strip()
        subject = f"{call.subject} (asked for before)" if warning else call.subject
        call = replace(call, description=description, subject=subject)

        def work() -> None:
            self._try(entry.run, call, partial(self._attempt, write, forward, answers), answers, warning)

        with self._turn(entry.run):
            self._take_input(entry.run, work, _REQUEST if entry.is_claimed else None)
        return answers[-1] if answers else None

    def run_again(self, write: Write, entry: Entry, forward: Forward) -> Json | None:
        """Treat a call that ended in an error as in doubt. It runs only if a check proves it absent."""
        self._declare(write.tool)
        answers = list[Json | None]()

        def work() -> None:
            stored = self._reopen(entry.run, write.tool)
            call = self._call(entry.run, write.tool, stored.facts["input"])
            # A reworded repeat is the same step, so it runs with that step's arguments.
            send = forward if write.arguments == call.arguments else None
            self._try(entry.run, call, partial(self._attempt, write, send, answers), answers)

        with self._turn(entry.run):
            self._work(entry.run, work)
        return answers[-1] if answers else None

    def standing(self, entry: Entry) -> Standing:
        if entry.elsewhere:
            return self._elsewhere(entry)
        store, handle = self._store, self._handle(entry.run, entry.tool)
        stored = store.find_call(handle)
        if stored and (
            stored.guarding.status not in ("completed", "compensated") or self._is_loose(entry.run)
        ):
            with self._turn(entry.run):
                self._hand_over(entry.run, wait=0)
                self._handle_closed_escalations(entry.run)
                stored = store.read_call(handle)
        status = stored.guarding.status if stored else "compensated"
        if entry.is_claimed and status in ("completed", "compensated"):
            self._claims.end_request(entry.run, _REQUEST, status)
        if stored is None or status == "compensated":
            return Standing("failed", why=stored.guarding.detail if stored else "")
        if status == "completed":
            return _done(stored, None)
        if status != "escalated":
            return Standing("errored")
        key = stored.transaction_id or store.escalation_key(entry.run, [handle])
        record = store.backend.read(key)
        if key not in store.read_run(entry.run).escalations:
            with suppress(Refused):
                store.runner.outbox.refresh(record)
        escalation = escalation_of(record)
        if escalation.state == "closed":
            return _closed(escalation, stored)
        # The call was carried out, and only the report of that is still on its way.
        if stored.standing == "done" and record.has_mail:
            return _done(stored, escalation)
        why = "" if stored.may_have_written else " ".join(stored.warnings)
        return Standing("open", escalation, why=why, is_in_doubt=stored.may_have_written)

    def amount_of(self, entry: Entry) -> str:
        stored = self._store.find_call(self._handle(entry.run, entry.tool))
        amount = stored and not stored.guarding.edited and stored.guarding.facts["amount"]
        return f"{amount['currency']} {amount['value']}" if amount else ""

    def open_calls(self) -> list[str]:
        records = self._store.backend.unfinished()
        return [
            each.kept["run"] for each in records if each.adapter == self.name and each.kept.get("escalations")
        ]

    def _try(
        self, run_id: str, call: ToolCall, action: Any, answers: list[Json | None], warning: str = ""
    ) -> None:
        ruling = self._one_try(run_id, call, action, warning)
        if ruling.kind == "paused" and answers == [None] and self._is_absent(ruling.handle):
            self._reopen(run_id, call.tool)
            ruling = self._one_try(run_id, call, action)
        if ruling.kind != "paused":
            return
        stored = self._store.read_call(ruling.handle)
        # Loose Ends knows of a call that took a permit, and holds its names until the doubt is settled.
        if answers and answers[-1] and messages.is_error(answers[-1]) and not stored.transaction_id:
            with self._store.changing_run(run_id) as run:
                run.loose, run.unsettled = [], {}
        elif stored.facts["attempts"] and not answers and stored.facts["attempts"][-1]["outcome"] == "error":
            with self._store.changing_call(ruling.handle) as (stored, _):
                stored.warnings.append(_ASKED_AGAIN)

    def _one_try(self, run_id: str, call: ToolCall, action: Any, warning: str = "") -> Ruling:
        stored = self._store.find_call(self._handle(run_id, call.tool))
        limits = Limits(tries=1 + (len(stored.facts["attempts"]) if stored else 0))
        return self._gate.rule(run_id, call, action, lambda value: value, limits=limits, warning=warning)

    def _attempt(
        self, write: Write, forward: Forward | None, answers: list[Json | None], arguments: Mapping[str, Any]
    ) -> Any:
        timeout = current_call().timeout
        try:
            answer = forward(timeout) if forward else self._send(write.tool, dict(arguments), timeout)
        except NoAnswer as error:
            answers.append(None)
            return outcomes.failure_of(error)
        answers.append(answer)
        failure = outcomes.failure_in(answer, write.policy.refusals, is_listed=write.listed is not None)
        return failure or outcomes.as_evidence(answer["result"])

    def _reopen(self, run_id: str, tool: str) -> StoredCall:
        with self._store.changing_call(self._handle(run_id, tool)) as (stored, _):
            stored.guarding.status, stored.guarding.handoff["title"] = "running", ""
            # Listed first, so that a crash from here on still reaches a person.
            with self._store.changing_run(run_id) as run:
                run.loose = [self._handle(run_id, tool)]
            return stored

    def _is_absent(self, handle: str) -> bool:
        with self._store.changing_call(handle) as (stored, progress):
            return progress.assess()[stored.step].state == StepState.ABSENT

    def _is_loose(self, run_id: str) -> bool:
        return bool(self._store.read_run(run_id).loose)

    def _resume(self, resumption: Resumption) -> None:
        for handle in resumption.handles:
            stored = self._store.read_call(handle)
            self._declare(stored.tool)
            write = Write(
                stored.tool, stored.facts["input"], self._policy.of(stored.tool), self.history.now()
            )
            if stored.guarding.edited:
                self._note_edit(resumption.run_id, write)

            def action(arguments: Mapping[str, Any], write: Write = write) -> Any:
                if self._policy.access(write.tool, None) == "hidden":
                    return outcomes.not_run("a refusal by the gateway, whose policy now hides this tool")
                self.history.note_write(write.arrived)
                return self._attempt(replace(write, listed={}), None, [], arguments)

            self._rule(resumption.run_id, self._call(resumption.run_id, write.tool, write.arguments), action)

    def _note_edit(self, run_id: str, write: Write) -> None:
        """A model that is told of an edit may ask for the edited call, which is then a repeat too."""
        if asked := self.history.entry_of(run_id):
            write = replace(write, defaults=asked.defaults)
        # The holder of this lock may be waiting for the run, so the wait is short.
        with suppress(Busy), self.history.of(write.action, wait=1) as action:
            if entry := action.find(run_id):
                entry.terms.append(write.terms)
            else:
                action.entries.append(Entry(run_id, write.tool, [write.terms], settings=self.settings.id))
            action.save()

    def _hand_over(self, run_id: str, *, wait: float) -> None:
        """Hand over as any adapter does, except a crashed call that needs no person."""
        for handle in self._store.read_run(run_id).loose:
            if self._store.read_call(handle).guarding.status in ("running", "compensating"):
                self._settle_after_crash(run_id, handle)
        super()._hand_over(run_id, wait=wait)

    def _settle_after_crash(self, run_id: str, handle: str) -> None:
        with self._store.changing_call(handle) as (stored, progress):
            if not stored.may_have_written:
                stored.guarding.status = "compensated"
            elif not progress.assess()[stored.step].state.done:
                progress.look(stored.step)
            if progress.assess()[stored.step].state.done:
                stored.guarding.status = "completed"
            progress.report_permit()
        if stored.guarding.status in ("completed", "compensated"):
            with self._store.changing_run(run_id) as run:
                run.unsettled = {}
            self._claims.end_request(run_id, _REQUEST, stored.guarding.status)

    def _elsewhere(self, entry: Entry) -> Standing:
        if entry.elsewhere in ("completed", "compensated"):
            return Standing("done" if entry.elsewhere == "completed" else "failed")
        try:
            data = self._store.backend.transport.request("GET", f"/escalations/{entry.elsewhere}")
        except (Refused, Unreachable):
            data = {"key": entry.run, "id": entry.elsewhere, "is_stale": True}
        escalation = escalation_of(Record(data["key"], escalation=data))
        if escalation.state == "closed":
            return _closed(escalation, None)
        return Standing("open", escalation, is_in_doubt=data.get("reason") != "approval_required")

    def _call(self, run_id: str, tool: str, arguments: Json) -> ToolCall:
        """The step's id is the tool's name, so that a connection's lookup can name it."""
        references = writes.references_of(self._policy.of(tool), arguments)
        about = [f"{name} {value[:60]}" for name, value in list(references.items())[:2]]
        subject = ", ".join([self.name, *about])
        return ToolCall(_REQUEST, tool, arguments, "", step=tool[:100].replace(":", "-"), subject=subject)

    def _handle(self, run_id: str, tool: str) -> str:
        return self._gate.handle_of(run_id, ToolCall(_REQUEST, tool, {}, ""))

    def _declare(self, tool: str) -> None:
        if tool in self._store.tools:
            return
        own = self._policy.of(tool)
        usual_wait = max(own.check.lag_seconds if own.check else 0, _SECONDS_FOR_A_NAME * bool(own.touches))
        options: ToolOptions = {
            "system": own.system or self.name,
            "timeout": self._policy.timeout_of(tool),
            "settle_seconds": own.settle_seconds,
            "budget": Budget(
                tries=_MOST_TRIES, seconds=usual_wait if own.wait_seconds is None else own.wait_seconds
            ),
            "needs_approval": partial(writes.needs_approval, own),
            "amount": partial(writes.amount_of, own),
            "references": partial(writes.references_of, own),
            "editable": own.editable,
            "validated": True,
        }
        if own.touches:
            options["touches"] = partial(writes.touches_of, own)
        if own.check:
            options["check"] = checks.check_from(own.check, self._send, self.require_own)
        if own.undo:
            options["undo"] = checks.undo_from(own.undo, self._policy, self._send, self.require_own)
        self.guard(tool, **options)


def new_run_id(write: Write, number: int | None = None) -> str:
    """Journals must agree on the id of a numbered call, and never on that of any other."""
    return f"{write.action}-{number or secrets.token_hex(4)}"


def _done(stored: StoredCall | None, escalation: Escalation | None) -> Standing:
    if stored is None:
        return Standing("done", escalation)
    guarding = stored.guarding
    kept = guarding.results.get(stored.step)
    is_own = any(each["outcome"] == "succeeded" for each in stored.facts["attempts"])
    return Standing(
        "done",
        escalation,
        result=kept.get("answer") if is_own and isinstance(kept, dict) else None,
        record=None if is_own else kept,
        reference=guarding.references.get(stored.step),
        edited=stored.facts["input"] if guarding.edited else None,
    )


def _closed(escalation: Escalation, stored: StoredCall | None) -> Standing:
    """Judge by the server's evidence, which has what people found."""
    steps = escalation.data.get("transaction", {}).get("steps")
    if not steps:
        # Pruning has left only how the call ended.
        is_done = stored is not None and stored.standing == "done" and len(stored.guarding.steps) == 1
        return _done(stored, escalation) if is_done else Standing("unclear", escalation)
    state = StepState(steps[0]["state"])
    is_undone = len(steps) > 1 and any(StepState(each["state"]).done for each in steps[1:])
    if is_undone or state == StepState.COMPENSATED:
        return Standing("declined", escalation)
    if escalation.outcome == Outcome.UNKNOWN or any(StepState(each["state"]).in_doubt for each in steps):
        return Standing("unclear", escalation)
    if state.done:
        return _done(stored, escalation)
    if state == StepState.DIFFERS or escalation.outcome == Outcome.ATTESTED:
        return Standing("unclear", escalation)
    if escalation.outcome == Outcome.DID_NOT_HAPPEN and escalation.data.get("reason") != "approval_required":
        return Standing("failed", escalation)
    return Standing(
        "declined", escalation, why=(escalation.data.get("remediation") or {}).get("reason") or ""
    )
