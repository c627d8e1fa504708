"""Checks that the web, worker and scheduler processes are running and keeping up."""

from collections import defaultdict
from collections.abc import Iterator

from django.conf import settings
from django.utils import timezone

from escalations.models import Heartbeat
from escalations.monitoring import backlog
from escalations.monitoring.heartbeat import KEY_VARIABLE, keys_held_by, variable_digests
from escalations.monitoring.processes import Heartbeats, ProcessKind, Stalled
from loose_ends.core import environment
from loose_ends.ops.doctor.findings import Advice, Problem

_CLOCK_SECONDS = 2
_LATE_SECONDS = 60
_WHEN_MISSING = {
    ProcessKind.WEB: "No web server is running, so agents cannot hand over.",
    ProcessKind.WORKER: "No worker is running, so callbacks, notifications and deadlines are waiting.",
    ProcessKind.SCHEDULER: "No scheduler is running, so deadlines, timeouts and retries are waiting.",
}


def processes() -> Iterator[Problem]:
    heartbeats = Heartbeats()
    running = heartbeats.running()
    if not running:
        yield Problem("Nothing is running.", "Run `loose-ends serve`, or `web`, `worker` and `scheduler`.")
        return
    for kind in ProcessKind:
        if not heartbeats.running(kind):
            yield Problem(_WHEN_MISSING[kind], f"Run `loose-ends {kind}`. If it is running, read its log.")
    if outage := heartbeats.stalled_sweep():
        if outage.stalled == Stalled.BROKER:
            yield Problem(
                "No sweep is reaching a worker.",
                "See that the broker is up, and that the worker and the scheduler can both reach it.",
            )
        else:
            yield Problem("Sweeps begin and do not finish.", "Read the errors in the worker's log.")
    if steps := heartbeats.failing_steps():
        yield Problem(
            f"The sweep keeps failing on {', '.join(steps)}.",
            'Look for "The sweep could not handle" in the worker\'s log.',
        )
    for host, ahead in {row.host: row.clock_ahead.total_seconds() for row in running}.items():
        if abs(ahead) > _CLOCK_SECONDS:
            is_refused = abs(ahead) > settings.LARGEST_CLOCK_OFFSET
            effect = "Its processes do no work." if is_refused else "Verdicts use it."
            yield Problem(
                f"The clock of {host} is {abs(ahead):.0f} seconds from the database's. {effect}",
                "Run NTP on both machines.",
            )
    if len(versions := {row.version for row in running}) > 1:
        yield Advice(f"Versions {' and '.join(sorted(versions))} are running.", "Finish the upgrade.")
    yield from _variable_mismatches(running)


def _variable_mismatches(running: list[Heartbeat]) -> Iterator[Problem]:
    sealing_with = {row.variables[KEY_VARIABLE] for row in running}
    if len(sealing_with) > 1 and all(sealing_with <= keys_held_by(row) for row in running):
        return  # The secret key is being changed, and each process can open what the others seal.
    for name, mine in variable_digests().items():
        groups = defaultdict(list)
        for row in running:
            groups[row.variables.get(name)].append(str(row))
        if len(groups) > 1:
            sides = "; another in ".join(", ".join(group) for group in groups.values())
            yield Problem(f"{name} has one value in {sides}.", "Give them all the same, and restart them.")
        # When LOOSE_ENDS_BASE_URL is not set, `serve` derives it from its port, so it may differ here.
        elif mine not in groups and (name != "LOOSE_ENDS_BASE_URL" or environment.text(name)):
            yield Advice(
                f"{name} is not the same here as in the running processes.",
                "Restart them if you changed it. Otherwise run the doctor with their variables.",
            )
        else:
            continue
        if name == KEY_VARIABLE:
            return  # The other digests are keyed by the secret key, so they would all differ too.


def waiting() -> Iterator[Problem]:
    now = timezone.now()
    lags = {
        "callback": backlog.callbacks(now).lag,
        "notification": backlog.notifications(now).lag,
        "deadline": backlog.deadline_lag(now),
    }
    for kind, lag in lags.items():
        if lag > _LATE_SECONDS:
            yield Problem(
                f"A {kind} has waited {lag / 60:,.0f} min for a worker.",
                "If the processes and the broker are well, add a worker.",
            )
    for agent, count, error in backlog.failing_callbacks():
        yield Advice(
            f"Callbacks to {agent} are failing ({count:,} waiting): {error}",
            "Start the agent, or correct its address under Settings › Agents.",
        )
    if incident := backlog.failing_incidents().order_by("tried_at").last():
        yield Advice(
            f"A pager of {incident.queue} is not being kept up to date: {incident.last_error}",
            "Send a test to it under Settings." if incident.address_id else "Resolve its incidents by hand.",
        )
    if message := backlog.failing_messages().order_by("due_at").last():
        yield Advice(
            f"Notifications are failing: {message.last_error}",
            "Send a test to the address under Settings." if message.address_id else "Check the mail server.",
        )
