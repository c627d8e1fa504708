"""Take a permit before each try of a tool that `touches` names.

Such a call is a transaction of its own at Loose Ends, and so is escalated alone, under that transaction's id.
"""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

from ..errors import Refused, Unreachable, UsageError
from ..evidence import outgoing
from ..guard.declaration import as_names
from ..guard.failures import describe
from ..guard.permits import NoPermit, Permits, require_results_sent
from ..guard.progress import Progress
from ..record import Json
from ..runner import Runner
from ..size_limit import fit_to_limits
from .calls import ToolOptions

_LOCK_WAIT = 600
_KINDS = ("verify", "retry", "confirm", "skip", "compensate", "abort")
_TAKEN_OVER = "Loose Ends had escalated this call before it ended."
_ENDINGS = {"completed": "completed", "compensated": "abandoned"}


def names_of(options: ToolOptions, arguments: Mapping[str, Any]) -> list[str]:
    """Return what a call with these arguments touches, or raise UsageError."""
    touches = options.get("touches", ())
    try:
        if callable(touches):
            return as_names(touches(arguments))
        return as_names([name.format_map(arguments) for name in as_names(touches)])
    except Exception as error:
        raise UsageError(
            f"The tool's touches cannot be worked out from its arguments ({', '.join(arguments)}): "
            f"{describe(error)}"
        ) from None


class CallPermits(Permits):
    """`transaction` has the fields of the call's transaction, apart from its steps.

    Results wait in the outbox of the record `key`, which is locked only briefly, and last.
    """

    def __init__(
        self,
        runner: Runner,
        progress: Progress,
        *,
        key: str,
        transaction: Json,
        names: Callable[[], list[str]],
        decision: Json,
    ) -> None:
        super().__init__(runner.backend, progress, **decision)
        self._outbox, self._key, self._transaction, self._find_names = runner.outbox, key, transaction, names

    def report(self) -> None:
        """Also report the call's ending, with any check that has settled it and so frees its names."""
        super().report()
        guarding = self._progress.guarding
        if guarding.reported and (status := _ENDINGS.get(guarding.status)):
            try:
                is_escalated = bool(self._record({"status": status})["escalations"])
            except (Refused, Unreachable):
                self._send("progress", self._whole() | {"status": status}, self._transaction["id"])
                return
            if is_escalated:
                # Only a paused call can carry out the decision that will close that escalation.
                guarding.status = "stopped"
                guarding.handoff.update(reason="unknown_outcome", title=_TAKEN_OVER, summary=_TAKEN_OVER)

    def _names(self) -> list[str]:
        try:
            return self._find_names()
        except UsageError as error:
            raise NoPermit(f"It was not run. {error}") from None

    def _prepare(self, step_id: str) -> str:
        reported = self._progress.guarding.reported
        if self._remediation or reported:
            self._require_results_sent()
        else:
            # Recorded first, the transaction is known to have no other steps.
            self._record({"remediations": _KINDS})
            reported.append(f"step {step_id}")
        return str(self._transaction["id"])

    def _record(self, fields: Json) -> Any:
        self._require_results_sent()
        body = fit_to_limits(outgoing(self._whole() | fields, self._backend.secret_fields))
        return self._backend.transport.request("PUT", f"/transactions/{quote(body['id'], safe='')}", body)

    def _require_results_sent(self) -> None:
        with self._backend.locked(self._key, wait=_LOCK_WAIT) as record:
            require_results_sent(self._outbox, record)

    def _send(self, kind: str, body: Json, to: str) -> None:
        with self._backend.locked(self._key, wait=_LOCK_WAIT) as record:
            record.adapter = self._transaction["workflow"]
            self._outbox.add(record, kind, body, to)
            self._backend.save(record)
            self._progress.save()
            self._outbox.send(record)

    def _whole(self) -> Json:
        return self._transaction | {"steps": list(self._progress.steps.values())}
