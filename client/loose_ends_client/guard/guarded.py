"""The callable that `@loose_ends.transaction` returns, and the `Outcome` of calling it."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import update_wrapper
from typing import Any, Concatenate, Generic, ParamSpec

from ..calling import call, in_thread
from ..errors import Refused, UsageError
from ..escalation import Escalation, escalation_of
from ..pruning import digest_of
from ..record import Guarding, Json, Record
from ..redaction import redact_text
from ..runner import Runner
from ..values import journalled
from .claiming import claim_on, describe_claim
from .declaration import Transaction, declared, validate
from .opening import open_guarding
from .progress import Progress
from .second_journal import follow_refusal, refusal_after_restore

P = ParamSpec("P")

_LOCK_WAIT = 600
# Until the server has answered it, a claim is kept under this name in an otherwise empty record.
_CLAIM = "claim"
_STATUS_AFTER_CLOSING = {
    "verified": "completed",
    "reported": "completed",
    "compensated": "compensated",
    "compensation_reported": "compensated",
}


@dataclass(frozen=True)
class Outcome:
    """The result of calling a guarded transaction. It is truthy only when `status` is `completed`.

    The other statuses are `compensated` (it failed and was fully undone), `escalated` (it waits for a person)
    and `closed` (a person ended it another way: see `escalation.outcome`). `account` describes it in words,
    and `results` has what each step returned, by step id.
    """

    transaction_id: str
    status: str
    account: str
    results: Mapping[str, Any] = field(repr=False)
    escalation: Escalation | None

    def __bool__(self) -> bool:
        return self.status == "completed"


class Guarded(Generic[P]):
    """A guarded transaction. Calling it again with the same arguments resumes it and repeats no write."""

    def __init__(
        self,
        runner: Runner,
        function: Callable[Concatenate[Transaction, P], Any],
        id_template: str,
        workflow: str,
    ) -> None:
        self._runner, self._function, self._template, self._workflow = runner, function, id_template, workflow
        update_wrapper(self, function)
        signature = inspect.signature(function)
        # Frameworks that make tools from a function's signature must not see the first parameter.
        self.__signature__ = signature.replace(
            parameters=list(signature.parameters.values())[1:], return_annotation=Outcome
        )

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Outcome:
        backend = self._runner.backend
        backend.transport.verify_settings()
        bound = self.__signature__.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = journalled(bound.arguments, f"An argument of {self._workflow}")
        with backend.locked(self._id(arguments), wait=_LOCK_WAIT) as record:
            is_new = record in (
                Record(record.key),
                Record(record.key, kept={_CLAIM: record.kept.get(_CLAIM)}),
            )
            guarding = self._open(record, arguments) if is_new else self._same(record, arguments)
            self._runner.pick_up(record)
            if record.escalation and (guarding.is_elsewhere or not is_new):
                with suppress(Refused):
                    self._runner.outbox.refresh(record)
                backend.save(record)
            return self._outcome(record, guarding)

    async def run_async(self, *args: P.args, **kwargs: P.kwargs) -> Outcome:
        """Run the transaction from async code. It runs to its end even if the caller is cancelled."""
        return await asyncio.wrap_future(in_thread(lambda: self(*args, **kwargs)))

    def _declare(self, arguments: Json) -> Transaction:
        transaction = Transaction(self._id(arguments))
        bound = self.__signature__.bind_partial()
        bound.arguments.update(deepcopy(arguments))
        call(lambda: self._function(transaction, *bound.args, **bound.kwargs))
        validate(transaction)
        return transaction

    def _id(self, arguments: Json) -> str:
        try:
            transaction_id = self._template.format_map(arguments)
        except (LookupError, AttributeError, ValueError, TypeError) as error:
            raise UsageError(
                f"The id {self._template!r} cannot be filled in from the arguments of {self._workflow} "
                f"({', '.join(arguments)}): {error!r}."
            ) from None
        if not (0 < len(transaction_id) <= 255 and transaction_id.isprintable()):
            raise UsageError(
                f"A transaction's id is 1 to 255 printable characters, not {transaction_id[:300]!r}."
            )
        return transaction_id

    def _open(self, record: Record, arguments: Json) -> Guarding:
        backend, transaction = self._runner.backend, self._declare(arguments)
        claim = refusal = None
        if backend.claims.mode != "off":
            steps = declared(transaction).steps
            claim = record.kept.setdefault(_CLAIM, {})
            claim |= describe_claim(backend, record.key, self._workflow, arguments, steps)
            refusal = claim_on(transaction, backend, claim, lambda: backend.save(record)).take()
        guarding = open_guarding(self._workflow, arguments, transaction, backend)
        guarding.claim = claim
        progress = Progress(guarding, transaction, backend, lambda: None)
        if claim and claim.get("check_first") and not refusal:
            refusal = refusal_after_restore(progress, backend)
        if claim and refusal:
            follow_refusal(progress, refusal)
            claim["is_elsewhere"] = guarding.status != "stopped"
            if escalation_id := refusal.get("escalation_id"):
                record.escalation = {"id": escalation_id}
            # The other journal has what the steps returned. Their checks can find the same records.
            for step_id in guarding.steps if refusal.get("ending") == "completed" else ():
                progress.look(step_id)
        record.guarding, record.kept = guarding, {}
        backend.save(record)
        return guarding

    def _same(self, record: Record, arguments: Json) -> Guarding:
        guarding = record.guarding
        if guarding is None or guarding.workflow != self._workflow:
            raise UsageError(
                f"{record.key} is already used for something else. Give {self._workflow} other ids."
            )
        if changed := [
            name
            for name, value in guarding.arguments.items()
            if name in arguments
            and digest_of(arguments[name]) != (value if record.is_pruned else digest_of(value))
        ]:
            raise UsageError(
                f"{record.key} was begun with another value of {', '.join(changed)}. Nothing was run. "
                "Repeat the first call to resume it, or give a new transaction a new id."
            )
        return guarding

    def _outcome(self, record: Record, guarding: Guarding) -> Outcome:
        detail = redact_text(guarding.detail, extra_fields=self._runner.backend.secret_fields)
        if guarding.status in ("completed", "compensated"):
            account = f"{detail} Nothing was left done." if detail else "Every step is done."
            return Outcome(record.key, guarding.status, account, guarding.results, None)
        escalation, status = escalation_of(record), "escalated"
        if escalation.state == "closed":
            status = _STATUS_AFTER_CLOSING.get(escalation.outcome or "", "closed")
        account = escalation.account if escalation.id else f"{detail} {escalation.account}"
        return Outcome(record.key, status, account, guarding.results, escalation)


def register(runner: Runner, guarded: Guarded[Any]) -> None:
    name, function = guarded._workflow, guarded._function
    if name in runner.adapters:
        raise UsageError(f"An adapter is also called {name}. Pass workflow= to tell them apart.")
    other = getattr(runner.workflows.get(name), "__self__", guarded)._function
    # A reloaded module may register the same function again. A different one would run the wrong steps.
    if (other.__module__, other.__qualname__) != (function.__module__, function.__qualname__):
        raise UsageError(f"Two transactions are called {name}. Pass workflow= to tell them apart.")
    runner.workflows[name] = guarded._declare
