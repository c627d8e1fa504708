"""Measures the memory of the server's processes, and checks that it does not grow."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import median

import psutil

from drill.report import Check
from drill.site import Site
from harness.processes import family

SAMPLES = 40
# Over fewer transactions, warming up cannot be told from a leak.
_JUDGED_FROM = 1000
_MOST_KB_PER_TRANSACTION = 2
_COLUMNS = 8


@dataclass(frozen=True)
class Sample:
    transactions: int
    pids: dict[str, int]
    megabytes: dict[str, float]


def measure(site: Site, transactions: int) -> Sample:
    everything = dict(sorted(site.processes.items())) | {"Redis": site.redis}
    pids = {name: pid for name, each in everything.items() if (pid := each.pid)}
    # A worker's children are apprise runners, which come and go.
    sizes = {name: _own(family(pid)[: 1 if "worker" in name else None]) for name, pid in pids.items()}
    return Sample(transactions, pids, sizes)


def _own(processes: list[psutil.Process]) -> float:
    """Return resident memory less mapped files. PSS would move whenever another process starts or ends."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_info()
            total += memory.rss - memory.shared
    return total / 1e6


def table(samples: Sequence[Sample]) -> list[str]:
    shown = samples[:: -max(1, round(len(samples) / _COLUMNS))][::-1]
    lines = [f"{'Memory (MB) at':18}" + "".join(f"{each.transactions:8,}" for each in shown)]
    for name in samples[-1].pids:
        sizes = "".join(f"{each.megabytes.get(name, 0):8.1f}" for each in shown)
        lines.append(f"  {name:16}{sizes}{'' if name in _survivors(_judged(samples)) else '  restarted'}")
    return lines


def checks(samples: Sequence[Sample]) -> list[Check]:
    """Check the growth of each process that ran throughout. A restart would hide a leak."""
    judged = _judged(samples)
    if (between := judged[-1].transactions - judged[0].transactions) < _JUDGED_FROM:
        return []
    growth = {name: _kb_per_transaction(judged, name) for name in _survivors(judged)}
    basis = ", ".join(f"{name} {rate:+.2f}" for name, rate in growth.items())
    breaches = [
        f"{name} grew by {rate:.1f} kB a transaction."
        for name, rate in growth.items()
        if rate > _MOST_KB_PER_TRANSACTION
    ]
    return [Check("Memory is flat", f"{basis} kB a transaction, over {between:,}", breaches)]


def _judged(samples: Sequence[Sample]) -> list[Sample]:
    """Return the last three quarters of the time since all processes were last restarted."""
    last = samples[-1]
    since = next(each for each in samples if {*_survivors([each, last])} - {"Redis"}).transactions
    return [each for each in samples if each.transactions >= since + (last.transactions - since) / 4]


def _survivors(samples: Sequence[Sample]) -> list[str]:
    return [name for name, pid in samples[0].pids.items() if all(s.pids.get(name) == pid for s in samples)]


def _kb_per_transaction(samples: Sequence[Sample], name: str) -> float:
    """Return the median slope over a fifth of the samples, which a single step or peak does not move."""
    return median(
        (late.megabytes[name] - early.megabytes[name]) * 1000 / (late.transactions - early.transactions)
        for early, late in zip(samples, samples[max(1, len(samples) // 5) :], strict=False)
        if late.transactions > early.transactions
    )
