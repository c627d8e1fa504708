"""Measures the memory of the server's processes, and checks that it does not grow."""

from dataclasses import dataclass

from drill.report import Check
from drill.site import Site
from harness.processes import family, megabytes

# Over fewer transactions, warming up cannot be told from a leak.
_JUDGED_FROM = 1000
_MOST_GROWTH = 0.15


@dataclass(frozen=True)
class Sample:
    transactions: int
    pids: dict[str, int]
    sizes: dict[str, float]


def measure(site: Site, transactions: int) -> Sample:
    site.wait_until_ready()
    everything = {name: each.pid for name, each in sorted(site.processes.items())}
    everything |= {"PostgreSQL": site.postgresql.processes()[0].pid, "Redis": site.redis.pid}
    pids = {name: pid for name, pid in everything.items() if pid}
    return Sample(transactions, pids, {name: megabytes(family(pid)) for name, pid in pids.items()})


def table(early: Sample, late: Sample) -> list[str]:
    lines = [f"{'Memory (PSS, MB)':18}{f'at {early.transactions:,}':>9}{f'at {late.transactions:,}':>10}"]
    for name, size in early.sizes.items():
        note = "" if name in _survivors(early, late) else "  restarted between"
        lines.append(f"  {name:16}{size:9.0f}{late.sizes[name]:10.0f}{note}")
    return [*lines, f"  {'All':16}{sum(early.sizes.values()):9.0f}{sum(late.sizes.values()):10.0f}"]


def checks(early: Sample, late: Sample) -> list[Check]:
    """Check the growth of each process that ran from one sample to the other. A restart would hide a leak."""
    if (between := late.transactions - early.transactions) < _JUDGED_FROM:
        return []
    names = [name for name in _survivors(early, late) if name not in ("PostgreSQL", "Redis")]
    growth = {name: late.sizes[name] / early.sizes[name] - 1 for name in names}
    basis = ", ".join(f"{name} {share:+.0%}" for name, share in growth.items())
    breaches = [f"{name} grew by over {_MOST_GROWTH:.0%}." for name in names if growth[name] > _MOST_GROWTH]
    return [Check("Memory is flat", f"{basis} over {between:,} transactions", breaches)]


def _survivors(early: Sample, late: Sample) -> list[str]:
    return [name for name, pid in early.pids.items() if late.pids[name] == pid]
