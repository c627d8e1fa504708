"""The gate: every guarded tool call passes through it, and only the journal decides whether it runs.

Runtimes replay nodes, give one pause the answer meant for another, and resume twice. That is harmless,
because answering a runtime authorizes nothing: it only sends the call back to the gate.

A handle is a call's id in the journal. A grant is a remediation's permission for one attempt of a call.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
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
from . import conversions
from .arguments import changes
from .calls import Answer, Limits, Postponed, Ruling, ToolCall, digest
from .claims import RunClaims
from .context import setting
from .delegation import OuterCall, within
from .permits import names_of
from .repeats import (
    Rejections,
    approved_in_runtime,
    match_inner_call,
    note_rejection,
    repeats_inner_write,
    same_write,
)
from .store import UNDECLARED, Store, StoredCall, declare, only_the_runtime_runs_it

Action = Callable[[Mapping[str, Any]], Any]

_REUSED = "This call's id was already used for other arguments, so it was not run."
_NOT_AS_SEEN = "The tool would have got other arguments than the reviewer saw."
_ASKED_ANEW = f"{_NOT_AS_SEEN} It was not run, and a new escalation shows them."
_POSTPONED = "The runtime had given up on this execution before the try began."
_HAPPENED = "This call has happened. Do not repeat it."

_current: ContextVar[Call] = ContextVar("current_call")


def current_call() -> Call:
    """Return the running guarded tool's `Call`, which has its `idempotency_key` and `timeout`."""
    try:
        return _current.get()
    except LookupError:
        raise UsageError("current_call() works only inside a tool that an adapter guards.") from None


class Gate:
    def __init__(self, store: Store, claims: RunClaims) -> None:
        self._store, self._claims = store, claims

    def knows(self, run_id: str, call: ToolCall) -> bool:
        return self._find(run_id, call) is not None

    def knows_otherwise(self, run_id: str, call: ToolCall) -> bool:
        """Return whether the journal has this call with different arguments."""
        stored = self._find(run_id, call)
        return stored is not None and not stored.is_for(call)

    def awaits(self, run_id: str, tool: str) -> bool:
        """Return whether an approved call of this tool has yet to arrive, perhaps under another id."""
        return any(each.tool == tool for each in approved_in_runtime(self._store, run_id).values())

    def match(self, outer: OuterCall, call: ToolCall, earlier_turns: Collection[str]) -> str:
        """Match an inner call with an earlier one, and return any warning to pass to `rule`."""
        return match_inner_call(self._store, outer, self._handle(outer.run_id, call), call, earlier_turns)

    def needs_approval(self, call: ToolCall) -> bool:
        return conversions.needs_approval(self._store.tools.get(call.tool, UNDECLARED), call)

    def lacks_names(self, outer: OuterCall, call: ToolCall) -> bool:
        """Return whether a call inside a guarded one touches a name that the outer call does not."""
        store, options = self._store, self._store.options(call.tool)
        if "touches" not in options:
            return False
        held = store.names_of(stored) if (stored := store.find_call(outer.key)) else []
        return not set(held).issuperset(names_of(options, conversions.as_expected(options, call)))

    def question_of(self, run_id: str, call: ToolCall) -> Any:
        stored = self._find(run_id, call)
        return stored.question if stored else None

    def ask_anew(self, handle: str, call: ToolCall) -> bool:
        """Replace a paused call with one that has the tool's new question, keeping any edits.

        Return False after an attempt that may have written, since a new call would lose its idempotency key.
        """
        store, new_handle = self._store, digest(handle)
        with store.changing_call(handle) as (old, _):
            if old.may_have_written:
                return False
            new = self._open(old.run, new_handle, call, needs_approval=True)
            new.inputs, new.originals = list(old.inputs), old.originals
            if edited := old.guarding.edited_fields.get(old.step):
                new.facts["input"], new.guarding.facts["amount"] = old.facts["input"], None
                new.guarding.edited, new.guarding.edited_fields = [new.step], {new.step: edited}
            if not new.standing:
                forward.run(store.idle_progress(new_handle, new))
            store.save_call(new_handle, new)
            store.note_same(handle, new_handle)
        return True

    def note_inner(self, run_id: str, call: ToolCall) -> None:
        """Record an inner call that the runtime can pause by itself, and which so needs no `match`."""
        with self._store.changing_run(run_id) as run:
            run.inner_calls[self._handle(run_id, call)] = call.position

    def rule(
        self,
        run_id: str,
        call: ToolCall,
        action: Action,
        as_evidence: Callable[[Any], Any],
        *,
        is_repeat: bool = False,
        limits: Limits | None = None,
        needs_approval: bool = False,
        warning: str = "",
    ) -> Ruling:
        store, returned = self._store, list[Any]()
        if call.is_reused:
            return Ruling("refused", self._handle(run_id, call), note=_REUSED)

        def attempt(given: Call) -> Any:
            assert stored is not None
            # Checks and pauses may have taken minutes since the call arrived.
            if store.read_run(run_id).is_stopped:
                raise NotCalled("A reviewer stopped the run before this try.")
            if limits:
                limits.before_try()
            outer = OuterCall(run_id, handle, call.pauses_at, call.tool, is_guarded=True)
            try:
                with setting(_current, given), within(outer):
                    arguments = _to_run(stored, call, given.input)
                    returned.append(awaited(action, arguments, timeout=given.timeout))
            finally:
                outer.end()
            return as_evidence(returned[-1])

        handle = self._resolve(run_id, call, is_for_approval=False)
        if self._replace_if_incomplete(handle, call):
            handle, needs_approval = store.same_as(handle), True
        with store.lock_call(handle):
            stored = store.find_call(handle)
            if stored is None:
                stored = self._open(run_id, handle, call, needs_approval=needs_approval, warning=warning)
                stored.guarding.writing = stored.step if is_repeat and not stored.standing else None
                self._claims.open_call(handle, stored, call, limits)
                store.save_call(handle, stored)
            if self._is_another(handle, stored, call):
                return Ruling("refused", handle, note=_REUSED)
            stored.unseen = None
            if not stored.is_validated:
                stored.originals = stored.originals or conversions.converted(call)
            progress = store.progress(handle, stored, attempt, limits)
            try:
                if stored.guarding.status == "escalated":
                    _use_grant(stored, progress, is_as_seen=call.asked is not None or stored.is_for(call))
                elif stored.guarding.status in ("running", "compensating"):
                    self._track(handle, stored)
                    with self._claims.covering(handle, stored, progress, limits):
                        forward.run(progress)
            except Postponed:
                progress.add_attempt(stored.step, "not_sent", error=_POSTPONED)
                progress.report_permit()
                raise
            ruling = self._ruling(handle, stored, returned)
            self._note(handle, stored, call, is_paused=ruling.kind == "paused")
            self._claims.end_call(handle, stored)
            return ruling

    def hold(self, run_id: str, call: ToolCall) -> None:
        """Record a call that the runtime has paused for approval."""
        if call.is_reused:
            return
        handle = self._resolve(run_id, call, is_for_approval=True)
        with self._store.lock_call(handle):
            stored = self._store.find_call(handle)
            # A tool that asks for approval while running is first recorded as refused, with no write.
            if stored is None or stored.guarding.status == "compensated":
                stored = self._open(run_id, handle, call, needs_approval=True)
                if not stored.standing:
                    forward.run(self._store.idle_progress(handle, stored))
            if not self._is_another(handle, stored, call):
                self._note(handle, stored, call, is_paused=True)

    def answer(self, run_id: str, call: ToolCall) -> Answer:
        stored = self._find(run_id, call)
        if call.is_reused or (stored and digest(call.as_asked) in stored.others):
            return Answer("refuse", note=_REUSED)
        if stored is None:
            return Answer("new")
        if stored.standing == "dropped":
            return Answer("refuse", note=stored.why)
        if stored.standing == "done" and stored.unseen:
            # This call bypasses the gate, so nothing else would stop it from running again.
            return Answer("refuse", note=_HAPPENED)
        if stored.guarding.status in ("stopped", "escalated") and not (stored.standing or stored.act_before):
            return Answer("wait")
        if stored.unseen and not stored.is_for(call):
            return Answer("refuse", note=_NOT_AS_SEEN)
        return Answer("go", stored.facts["input"] if stored.guarding.edited else None)

    def handle_of(self, run_id: str, call: ToolCall) -> str:
        return self._store.same_as(self._handle(run_id, call))

    def _find(self, run_id: str, call: ToolCall) -> StoredCall | None:
        return self._store.find_call(self.handle_of(run_id, call))

    def _handle(self, run_id: str, call: ToolCall) -> str:
        return digest(self._store.name, run_id, call.position, call.id, call.tool)

    def _is_another(self, handle: str, stored: StoredCall, call: ToolCall) -> bool:
        """Return whether this is a different call with the same id and turn as the stored one.

        That shows before the handoff. If the arguments differ only later, the same call was validated again.
        """
        asked = digest(call.as_asked)
        if stored.guarding.status != "escalated" and not stored.is_for(call) and asked not in stored.others:
            stored.others.append(asked)
            self._store.save_call(handle, stored)
        return asked in stored.others

    def _resolve(self, run_id: str, call: ToolCall, *, is_for_approval: bool) -> str:
        store, handle = self._store, self._handle(run_id, call)
        if (known := store.same_as(handle)) != handle or store.find_call(handle):
            return known
        if earlier := same_write(store, run_id, call, is_for_approval=is_for_approval):
            store.note_same(handle, earlier)
        return earlier or handle

    def _replace_if_incomplete(self, handle: str, call: ToolCall) -> bool:
        """Revoke an approval of raw arguments if validation changes them. Return whether it was revoked."""
        stored = self._store.find_call(handle)
        if not (stored and stored.act_before) or stored.is_validated or stored.may_have_written:
            return False
        unseen = changes(stored.facts["input"], _to_run(stored, call, stored.facts["input"]))
        if all(value is None for value in unseen.values()):
            return False
        with self._store.changing_call(handle) as (stored, _):
            stored.act_before, stored.why = None, _ASKED_ANEW
            self._store.note_same(handle, digest(handle))
        return True

    def _open(
        self, run_id: str, handle: str, call: ToolCall, *, needs_approval: bool = False, warning: str = ""
    ) -> StoredCall:
        store, arguments = self._store, plain(call.arguments)
        options = store.tools.get(call.tool, UNDECLARED)
        rejections = Rejections(store, run_id, call)
        refusal = rejections.for_the_model()
        if call.outer is None:
            warning = warning or repeats_inner_write(store, run_id, call)
        consequence = [options.get("consequence") or self._without_secrets(call)]
        if call.question is not None:
            question = redact(comparable(call.question), extra_fields=store.backend.secret_fields)
            consequence.append(f"The tool asks about {exact_json.dumps(question)}.")
        # An edit cannot be applied to a call that is known to bypass the gate.
        editable = () if call.unseen == "succeeded" else options.get("editable", call.editable)
        step = call.step or f"{call.tool[:100]}-{digest(handle, arguments)[:12]}"
        transaction = Transaction(run_id)
        declare(
            transaction,
            step,
            call.tool,
            only_the_runtime_runs_it,
            options,
            input=arguments,
            editable=[name for name in editable if name in arguments],
            needs_approval=bool(needs_approval or warning or rejections.of_this_call)
            or self.needs_approval(call),
            consequence=" ".join(filter(None, consequence)),
        )
        if "amount" in options:
            transaction.amount = options["amount"](conversions.as_expected(options, call))
        if "references" in options:
            transaction.references = options["references"](conversions.as_expected(options, call))
        validate(transaction)
        guarding = open_guarding(store.name, {}, transaction, store.backend)
        stored = StoredCall(
            run_id, call.tool, step, call.pauses_at, guarding, sorted(call.digests), call.unseen
        )
        stored.is_validated, stored.originals = call.asked is not None, conversions.converted(call)
        stored.question, stored.subject = plain(call.question), call.subject
        if "touches" in options:
            # A tool that asks for approval while it runs is opened again, after its transaction has ended.
            stored.transaction_id = store.escalation_key(run_id, handle, step, needs_approval)
            stored.decision = {"runner": store.read_run(run_id).runner}
        stored.warnings = [*filter(None, [warning]), *rejections.for_the_reviewer()]
        if refusal:
            guarding.status, stored.standing, stored.why = "escalated", "dropped", refusal
            note_rejection(store, handle, stored, by=None, reason="")
        return stored

    def _note(self, handle: str, stored: StoredCall, call: ToolCall, *, is_paused: bool) -> None:
        stored.position = call.pauses_at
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
        """List the call in its run until its outcome is known, so that `recover` finds it after a crash."""
        with self._store.changing_run(stored.run) as run:
            run.has_calls = True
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

    def _without_secrets(self, call: ToolCall) -> str:
        """Return the call's description without any secret argument values that it quotes."""
        description, arguments = call.description, plain(call.as_asked)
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


def _to_run(stored: StoredCall, call: ToolCall, input: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the arguments to run with. A call recorded before validation gets the validated ones."""
    if stored.is_validated or call.asked is None:
        return input
    edits = changes(call.asked, input)
    return {name: edits.get(name, value) for name, value in call.arguments.items()}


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
