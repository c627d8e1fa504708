"""Keep a guarded transaction's claim while it runs, and report how it ended."""

from ..backend import Backend
from ..outbox import Outbox
from ..record import Record
from .claiming import claim_on, ending_of
from .progress import Progress
from .reporting import Reporter, TakenOver


class ClaimingReporter(Reporter):
    def __init__(self, backend: Backend, outbox: Outbox, record: Record, progress: Progress) -> None:
        super().__init__(backend, outbox, record, progress.transaction, progress.latest_now)
        state = progress.guarding.claim
        self._claim = claim_on(progress.transaction, backend, state, progress.save) if state else None

    def cover(self, pause: float = 0) -> bool:
        claim = self._claim
        is_covered = not claim or claim.cover(pause, is_undoing=self._guarding.status == "compensating")
        if claim and claim.refusal and claim.refusal["code"] == "transaction_escalated":
            # Leave the state out, so that `refresh` fetches the escalation even if it has closed.
            self._record.escalation = {"id": claim.refusal["escalation_id"]}
            self._outbox.refresh(self._record)
            raise TakenOver
        return super().cover(pause) and is_covered

    def end(self) -> None:
        super().end()
        claim, status = self._guarding.claim, self._guarding.status
        if claim and not claim.get("is_unsupported") and status in ("completed", "compensated"):
            self._outbox.add(self._record, "ending", ending_of(claim, status))
