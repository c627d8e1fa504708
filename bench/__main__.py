"""Runs the measurements, and prints each figure beside its target."""

import argparse
import asyncio
import json
import operator
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from bench import callbacks, intake, mcp_gateway, pages, permits, redaction
from bench.fill import fill
from bench.rare import add_rare_cases
from bench.samples import Team, add_samples, add_team
from bench.site import Site

_SMALL = 10_000
_SAMPLES = {"escalations": add_samples, "transactions": permits.add_samples}


class Figure(NamedTuple):
    name: str
    measured: str
    target: str
    holds: bool


def _percentile(values: Iterable[float], percent: int) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[percent - 1]


def _samples(folder: Path, kind: str) -> tuple[Site, Team]:
    site = Site(folder / f"sample-{kind}")
    saved = site.folder / "team.json"
    if not saved.exists():
        shutil.rmtree(site.data_dir, ignore_errors=True)
        with site.start():
            team = add_team(site)
            _SAMPLES[kind](site, team)
            intake.let_the_worker_catch_up(site)
        saved.write_text(json.dumps(asdict(team)))
    return site, Team(**json.loads(saved.read_text()))


def _site(folder: Path, size: int, kind: str = "escalations") -> tuple[Site, Team]:
    """Return a site with `size` of the kind, or only the samples for 0. Reuse one that is already filled."""
    samples, team = _samples(folder, kind)
    site = Site(folder / f"{size}-{kind}")
    filled = site.folder / "filled"
    if not filled.exists():
        shutil.rmtree(site.data_dir, ignore_errors=True)
        shutil.copytree(samples.data_dir, site.data_dir)
        if size:
            print(f"Filling a database with {size:,} {kind}", file=sys.stderr)
            with site.database() as database:
                fill(database, size)
            if kind == "escalations":
                add_rare_cases(site)
            filled.touch()
    return site, team


def _intake(folder: Path, size: int) -> Iterator[Figure]:
    site, team = _site(folder, 0)
    with site.start():
        ours, theirs = intake.compare(site, team, rounds=7, seconds=8)
    measured = f"{ours:.0f} a second; Alerta {theirs:.0f}; {ours / theirs:.1f} times"
    yield Figure("Intake", measured, "2 times Alerta", ours >= 2 * theirs)


def _callbacks(folder: Path, size: int) -> Iterator[Figure]:
    site, team = _site(folder, 0)
    with site.start():
        idle, flooded = callbacks.measure(site, team, decisions=100, flood_seconds=60)
    median, worst = statistics.median(idle), _percentile(flooded, 99)
    yield Figure("Callback, idle", f"median {median * 1000:.0f} ms", "under 150 ms", median < 0.15)
    yield Figure("Callback, in a flood", f"p99 {worst:.2f} s of {len(flooded)}", "under 2 s", worst < 2)


def _pages(folder: Path, size: int) -> Iterator[Figure]:
    sites = {each: _site(folder, each) for each in (_SMALL, size)}
    with ExitStack() as running:
        for site, _ in sites.values():
            running.enter_context(site.start())
        small, large = (pages.Pages(*sites[each], each) for each in (_SMALL, size))
        for (name, in_small), in_large in zip(
            small.everyday().items(), large.everyday().values(), strict=True
        ):
            # Alternate, so that other load on the machine affects both sizes alike.
            both = zip(pages.timings(in_small, 300), pages.timings(in_large, 300), strict=True)
            few, many = (_percentile(each, 95) * 1000 for each in zip(*both, strict=True))
            measured = f"p95 {many:.0f} ms at {size:,}; {few:.0f} ms at {_SMALL:,}"
            yield Figure(name, measured, "under 100 ms, within 2 times", many < min(100, 2 * few))
        for name, (fetch, most) in large.of_an_outage().items():
            yield _beside_the_inbox(name, *pages.in_turns(fetch, large.inbox, rounds=15), most)
        filtered = {
            name: pages.in_turns(fetch, large.inbox, rounds=11) for name, fetch in large.filtered().items()
        }
        worst = max(filtered, key=lambda name: operator.truediv(*filtered[name]))
        figure = _beside_the_inbox("Inbox, rare filter", *filtered[worst], 2)
        yield figure._replace(measured=f"`{worst}`, the slowest of {len(filtered)}: {figure.measured}")


def _beside_the_inbox(name: str, page: float, inbox: float, most: int) -> Figure:
    measured = f"median {page:.0f} ms; the inbox {inbox:.0f} ms; {page / inbox:.1f} times"
    return Figure(name, measured, f"within {most} times", page <= most * inbox)


def _permits(folder: Path, size: int) -> Iterator[Figure]:
    sites = {each: _site(folder, each, "transactions") for each in (_SMALL, size)}
    small, large = sites[_SMALL], sites[size]
    with ExitStack() as running:
        for site, _ in sites.values():
            running.enter_context(site.start())
        few, many = permits.medians(permits.charges(*small), permits.charges(*large), rounds=500)
        pair, one = permits.medians(permits.charges(*small), permits.handoffs(*small), rounds=500)
    measured = f"median {pair:.1f} ms; a handoff {one:.1f} ms; {pair / one:.2f} times"
    yield Figure("Permit and result", measured, "within 2.5 times", pair <= 2.5 * one)
    measured = f"median {many:.1f} ms at {size:,}; {few:.1f} ms at {_SMALL:,}; {many / few:.2f} times"
    yield Figure("Permits, by size", measured, "within 1.5 times", many <= 1.5 * few)


def _memory(folder: Path, size: int) -> Iterator[Figure]:
    site, team = _site(folder, size)
    with site.start():
        time.sleep(20)
        idle = sum(site.megabytes().values())
        yield Figure("Memory, idle", f"{idle:.0f} MB", "under 600 MB", idle < 600)
        export = pages.export(site, team)
    early, most = export.memory[len(export.memory) // 10], max(export.memory)
    measured = (
        f"{early:.0f} MB after a tenth, at most {most:.0f}; {export.rows:,} rows in {export.seconds:.0f} s"
    )
    yield Figure("Memory, exporting", measured, "flat", export.rows == size and most < 1.05 * early)


def _mcp(folder: Path, size: int) -> Iterator[Figure]:
    rounds, calls = {"read": 2000, "write": 300, "claimed_write": 300}, 10_000
    site = Site(folder / "mcp")
    shutil.rmtree(site.data_dir, ignore_errors=True)
    with site.start():
        token = site.add("agent", "gateway")["token"]
        found = asyncio.run(mcp_gateway.measure(site.url, token, site.folder, rounds=rounds, calls=calls))
    ours, bare = found.milliseconds["read"]
    measured = f"median {ours:.2f} ms; a bare proxy {bare:.2f} ms; {ours / bare:.2f} times"
    yield Figure("MCP, a read", measured, "within 1.25 times", ours <= 1.25 * bare)
    plain, claimed = (operator.sub(*found.milliseconds[tool]) for tool in ("write", "claimed_write"))
    yield Figure("MCP, a write", f"adds {plain:.0f} ms; with an identity {claimed:.0f} ms", "no target", True)
    early, most = found.megabytes[9], max(found.megabytes)
    measured = f"{early:.0f} MB after a tenth of {calls:,} calls, at most {most:.0f}"
    yield Figure("MCP, memory", measured, "flat", most < 1.05 * early)


def _redaction(folder: Path, size: int) -> Iterator[Figure]:
    for shape, unit, hostile, ordinary in redaction.measure():
        measured = f"{hostile:.2f} s for {unit!r}; ordinary {ordinary:.2f} s; {hostile / ordinary:.1f} times"
        yield Figure(f"Redacting {shape}", measured, "within 3 times", hostile <= 3 * ordinary)


_MEASUREMENTS = {
    "intake": _intake,
    "callbacks": _callbacks,
    "pages": _pages,
    "permits": _permits,
    "memory": _memory,
    "mcp": _mcp,
    "redaction": _redaction,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "--only", action="append", choices=_MEASUREMENTS, help="one measurement; may be repeated"
    )
    parser.add_argument(
        "--size", type=int, default=1_000_000, help="escalations, or transactions, in the large database"
    )
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep the databases there, for the next run"
    )
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores", flush=True)
    missed = False
    with tempfile.TemporaryDirectory(prefix="loose-ends-bench-") as temporary:
        for name in options.only or _MEASUREMENTS:
            for figure in _MEASUREMENTS[name](options.keep or Path(temporary), options.size):
                missed |= not figure.holds
                verdict = "holds " if figure.holds else "MISSED"
                print(f"{verdict} {figure.name:<22}{figure.measured} ({figure.target})", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
