"""Three replicas that share no journal get the same orders, while the drill's faults strike Loose Ends."""

import sys
from contextlib import ExitStack

from drill.report import Check
from drill.restore import Forgotten
from drill.site import REPLICAS, Site
from harness.replicas import Replicas

_TRANSACTIONS_PER_ORDER = 10
_LEAST_ORDERS = 6


class EmptyDisks:
    def __init__(self, site: Site, seed: int) -> None:
        self._site, self._seed = site, seed
        self._replicas: Replicas | None = None

    def start(self, stack: ExitStack) -> None:
        site, command = (
            self._site,
            [sys.executable, *self._site.clocks.arguments(REPLICAS, "drill.agents.replica")],
        )
        environment = {
            "LOOSE_ENDS_URL": site.links_to_webs[0].url,
            "LOOSE_ENDS_TOKEN": site.callers[REPLICAS].token,
            "LOOSE_ENDS_CLAIMS": "required",
        }
        replicas = Replicas(command, site.folder / REPLICAS, environment, seed=self._seed, writes_per_kill=8)
        self._replicas = stack.enter_context(replicas)

    def keep_up_with(self, transactions: int) -> None:
        if replicas := self._replicas:
            due = max(transactions // _TRANSACTIONS_PER_ORDER, min(transactions, _LEAST_ORDERS))
            replicas.place([f"shared-{number}" for number in range(len(replicas.orders), due)])

    def unfinished(self) -> int:
        return self._replicas.unfinished() if self._replicas and not self._replicas.deaths else 0

    def checks(self, forgotten: Forgotten) -> list[Check]:
        if not (replicas := self._replicas):
            return []
        escalations = self._site.administrator.escalations(f"queue={REPLICAS}&state=open")
        handed_over = {each["transaction"]["id"] for each in escalations}
        # Their journals are gone, so nothing can send a handoff again that the restore lost.
        lost = {*forgotten.escalations.values()} & {*replicas.orders} - {*replicas.complete(), *handed_over}
        basis = (
            f"{len(replicas.orders):,} orders each, {replicas.happened['kills']:,} kills, "
            f"{len(replicas.complete()):,} complete, {len(handed_over):,} with a person, "
            f"{len(lost):,} forgotten by the restore"
        )
        breaches = [*replicas.doubles(), *replicas.neglected(handed_over | lost), *replicas.deaths]
        return [Check("Replicas with empty disks write once", basis, breaches)]
