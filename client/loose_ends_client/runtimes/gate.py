"""Every guarded tool call passes here, and the journal alone says whether it runs.

Runtimes replay nodes, hand one pause another's answer and resume twice. None of that matters, because an
answer to a runtime carries no authority: it only brings the call back to the gate.
"""

from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from .. import exact_json
from ..calling import call as awaited
from ..errors import NotCalled, UsageError
from ..evidence import comparable
from ..guard import forward, remediation
from ..guard.declaration import Call, Transaction, validate
from ..guard.opening import open_guarding
from ..guard.progress import Progress
from ..redaction import REDACTED, redact, redact_text
from ..values import plain
from .calls import Answer, Ruling, ToolCall, digest
from .store import UNDECLARED, Store, StoredCall, declare, only_the_runtime_runs_it

Action = Callable[[Mapping[str, Any]], Any]

_REUSED = "This call's id was already used for other arguments, so it was not run."
_NOT_AS_SEEN = "The tool would have got other arguments than the reviewer saw."
_HAPPENED = "This call has happened. Do not repeat it."

_current: ContextVar[Call] = ContextVar("current_call")


def current_call() -> Call:
    """Inside a guarded tool: its `idempotency_key` and `timeout`."""
    try:
        return _current.get()
    except LookupError:
        raise UsageError("current_call() works only inside a tool that an adapter guards.") from None


class Gate:
    def __init__(self, store: Store) -> None:
        self._store = store

    def knows(self, run_id: str, call: ToolCall) -> bool:
        return self._store.find_call(self._store.same_as(self._handle(run_id, call))) is not None

    def rule(
        self, run_id: str, call: ToolCall, action: Action, as_evidence: Callable[[Any], Any], is_repeat: bool
    ) -> Ruling:
        store, returned = self._store, []

        def attempt(given: Call) -> Any:
            # Minutes of checks and pauses may lie between the call's arrival and this try.
            if store.read_run(run_id).is_stopped:
                raise NotCalled("A reviewer stopped the run before this try.")
            token = _current.set(given)
            try:
                returned.append(awaited(action, given.input, timeout=given.timeout))
            finally:
                _current.reset(token)
            return as_evidence(returned[-1])

        handle = self._resolve(run_id, call, is_for_approval=False)
        with store.lock_call(handle):
            stored = store.find_call(handle)
            if stored is None:
                stored = self._open(run_id, handle, call)
                stored.guarding.writing = stored.step if is_repeat else None
                store.save_call(handle, stored)
            if self._is_another(handle, stored, call):
                return Ruling("refused", handle, note=_REUSED)
            stored.unseen = None
            progress = store.progress(handle, stored, attempt)
            if stored.guarding.status == "escalated":
                _use_grant(stored, progress, is_as_seen=digest(call.arguments) in stored.inputs)
            elif stored.guarding.status in ("running", "compensating"):
                self._track(handle, stored)
                forward.run(progress)
            ruling = self._ruling(handle, stored, returned)
            self._note(handle, stored, call, is_paused=ruling.kind == "paused")
            return ruling

    def hold(self, run_id: str, call: ToolCall) -> None:
        """Record a call that the runtime has paused for approval."""
        handle = self._resolve(run_id, call, is_for_approval=True)
        with self._store.lock_call(handle):
            stored = self._store.find_call(handle)
            # A tool that asks for approval from inside has been refused once, having written nothing.
            if stored is None or stored.guarding.status == "compensated":
                stored = self._open(run_id, handle, call, needs_approval=True)
                forward.run(self._store.idle_progress(handle, stored))
            if not self._is_another(handle, stored, call):
                self._note(handle, stored, call, is_paused=True)

    def answer(self, run_id: str, call: ToolCall) -> Answer:
        stored = self._store.find_call(self._store.same_as(self._handle(run_id, call)))
        if stored is None:
            return Answer("new")
        if digest(call.arguments) in stored.others:
            return Answer("refuse", note=_REUSED)
        if stored.standing == "dropped":
            return Answer("refuse", note=stored.why)
        if stored.standing == "done" and stored.unseen:
            # No gate would keep it from running again.
            return Answer("refuse", note=_HAPPENED)
        if stored.guarding.status in ("stopped", "escalated") and not (stored.standing or stored.act_before):
            return Answer("wait")
        if stored.unseen and digest(call.arguments) not in stored.inputs:
            return Answer("refuse", note=_NOT_AS_SEEN)
        return Answer("go", stored.facts["input"] if stored.guarding.edited else None)

    def _handle(self, run_id: str, call: ToolCall) -> str:
        return digest(self._store.name, run_id, call.position, call.id, call.tool)

    def _is_another(self, handle: str, stored: StoredCall, call: ToolCall) -> bool:
        """Whether a turn has two calls with one id. That shows before the pause is handed over.

        Arguments that differ only later have been validated anew, and it is still the same call.
        """
        arguments = digest(call.arguments)
        if stored.guarding.status != "escalated" and arguments not in [*stored.inputs, *stored.others]:
            stored.others.append(arguments)
            self._store.save_call(handle, stored)
        return arguments in stored.others

    def _resolve(self, run_id: str, call: ToolCall, *, is_for_approval: bool) -> str:
        """A model that asks in a later turn for a write which may have happened is asking for that write."""
        store, handle = self._store, self._handle(run_id, call)
        if (earlier := store.same_as(handle)) != handle or store.find_call(handle):
            return earlier
        asked = digest(call.tool, call.arguments)
        for earlier, what in store.read_run(run_id).unsettled.items():
            stored = store.find_call(earlier)
            if stored is None or stored.position == call.position or not stored.may_have_written:
                continue
            # As the model first asked for it, or as a reviewer's edit left it.
            if asked not in (what, digest(stored.tool, stored.facts["input"])):
                continue
            # A person is about to be asked anyway, unless the earlier call is still before one.
            if not is_for_approval or (stored.guarding.status == "escalated" and not stored.standing):
                store.note_same(handle, earlier)
                return earlier
        return handle

    def _open(self, run_id: str, handle: str, call: ToolCall, *, needs_approval: bool = False) -> StoredCall:
        store, arguments = self._store, plain(call.arguments)
        options = store.tools.get(call.tool, UNDECLARED)
        asks = needs_approval or options.get("needs_approval", False)
        # Nothing could apply an edit to a call that is known to go round the gate.
        editable = () if call.unseen == "succeeded" else options.get("editable", call.editable)
        step, transaction = f"{call.tool[:100]}-{digest(handle, arguments)[:12]}", Transaction(run_id)
        declare(
            transaction,
            step,
            call.tool,
            only_the_runtime_runs_it,
            options,
            input=arguments,
            editable=[name for name in editable if name in arguments],
            needs_approval=bool(asks(arguments) if callable(asks) else asks),
            consequence=options.get("consequence") or self._without_secrets(call.description, arguments),
        )
        transaction.amount = options["amount"](arguments) if "amount" in options else None
        validate(transaction)
        guarding = open_guarding(store.name, {}, transaction, store.backend)
        return StoredCall(run_id, call.tool, step, call.position, guarding, [digest(arguments)], call.unseen)

    def _note(self, handle: str, stored: StoredCall, call: ToolCall, *, is_paused: bool) -> None:
        stored.position = call.position
        self._store.save_call(handle, stored)
        if stored.guarding.status == "stopped":
            self._track(handle, stored)
            return
        with self._store.changing_run(stored.run) as run:
            if stored.guarding.status != "escalated":
                run.loose = [each for each in run.loose if each != handle]
                run.unsettled.pop(handle, None)
            elif is_paused:
                keys = [key for key, handles in run.escalations.items() if handle in handles]
                run.waiting = list(dict.fromkeys([*run.waiting, *keys]))

    def _track(self, handle: str, stored: StoredCall) -> None:
        """From here until its outcome is known, a crash leaves a trace of the call for `recover`."""
        with self._store.changing_run(stored.run) as run:
            run.unsettled.setdefault(handle, digest(stored.tool, stored.facts["input"]))
            if not any(handle in handles for handles in (run.loose, *run.escalations.values())):
                run.loose.append(handle)

    def _ruling(self, handle: str, stored: StoredCall, returned: list[Any]) -> Ruling:
        status, fields = stored.guarding.status, self._store.backend.secret_fields
        if status == "compensated":
            return Ruling("refused", handle, note=redact_text(stored.guarding.detail, extra_fields=fields))
        if stored.standing == "dropped":
            return Ruling("refused", handle, note=stored.why)
        if status != "completed" and stored.standing != "done":
            return Ruling("paused", handle)
        notes = []
        if stored.guarding.edited:
            shown = exact_json.dumps(redact(comparable(stored.facts["input"]), extra_fields=fields))
            notes.append(f"A reviewer changed this call's arguments to {shown}.")
        if returned and stored.facts["attempts"][-1]["outcome"] == "succeeded":
            return Ruling("ran", handle, returned[-1], " ".join(notes))
        if (result := stored.guarding.results.get(stored.step)) is None:
            reference = stored.guarding.references.get(stored.step)
            notes.append(f"{_HAPPENED} Its reference is {reference}." if reference else _HAPPENED)
        return Ruling("done", handle, result, " ".join(notes))

    def _without_secrets(self, description: str, arguments: Any) -> str:
        """A description often quotes the arguments, where no field's name gives a secret away."""
        cleaned = redact(arguments, extra_fields=self._store.backend.secret_fields)
        for secret in sorted(_removed(arguments, cleaned), key=len, reverse=True):
            description = description.replace(secret, REDACTED)
        return description


def _removed(value: Any, cleaned: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _removed(item, cleaned.get(name) if isinstance(cleaned, dict) else None)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _removed(item, cleaned[index] if isinstance(cleaned, list) else None)
    elif value and value != cleaned:
        yield from {str(value), repr(value).strip("'\"")} - {""}


def _use_grant(stored: StoredCall, progress: Progress, *, is_as_seen: bool) -> None:
    act_before, stored.act_before = stored.act_before, None
    if act_before is None:
        return
    if not is_as_seen:
        stored.why = _NOT_AS_SEEN
        progress.add_attempt(stored.step, "not_sent", error=_NOT_AS_SEEN)
        return
    try:
        remediation.run_once(progress, stored.step, act_before)
        stored.standing = "done"
    except remediation.Halt as halt:
        stored.why = str(halt)
