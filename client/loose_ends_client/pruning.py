"""Remove the arguments, answers and evidence of finished work from the journal, and keep that it ran."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any

from .backend import Backend
from .clock_correction import read_time
from .errors import Busy, UsageError
from .evidence import comparable
from .exact_json import canonical
from .journal_metadata import is_metadata
from .record import Guarding, Json, Record

logger = logging.getLogger("loose_ends_client")

_ENDED = ("completed", "compensated")
_OF_AN_ESCALATION = ("id", "url", "state", "outcome", "closed_at")
_OF_A_STEP = ("id", "name", "undoes", "compensation", "settle_seconds")
_OF_EVIDENCE = ("id", "at", "outcome", "method", "result", "authoritative", "lag_seconds")
_FAILED = "It failed. The details have been pruned from the journal."
_CLOSED = "It was handed over, and the escalation has closed."


def digest_of(argument: Any) -> str:
    """Return what a pruned record keeps of an argument, to tell a repeated call from another."""
    return sha256(ascii(canonical(comparable(argument))).encode()).hexdigest()[:32]


def prune(backend: Backend, older_than: timedelta) -> int:
    if not isinstance(older_than, timedelta) or older_than < timedelta(0):
        raise UsageError(f"Give prune an age such as timedelta(days=90), not {older_than!r}.")
    backend.try_to_follow_clock()
    before, count = backend.clock.now() - older_than, 0
    for seen in _records(backend):
        if _is_pruned(seen) or not _has_ended(backend, seen, before):
            continue
        with suppress(Busy), backend.locked(seen.key, wait=0) as record:
            if not _is_pruned(record) and _has_ended(backend, record, before):
                _prune(backend, record)
                count += 1
    return count


def has_pruned_calls(backend: Backend, escalation: Record) -> bool:
    """Return whether an adapter's escalation, which only a restore can have reopened, has pruned calls."""
    keys = (f"loose-ends/{escalation.adapter}/call/{handle}" for handle in escalation.kept.get("calls", ()))
    return any(_is_pruned(backend.read(key)) for key in keys)


def _records(backend: Backend) -> Iterator[Record]:
    if not hasattr(backend.journal, "all_keys"):
        raise UsageError(f"To be pruned, {type(backend.journal).__name__} needs a method all_keys().")
    for journal_key in backend.journal.all_keys():
        try:
            record = None if is_metadata(journal_key) else backend.read_at(journal_key)
        except (ValueError, TypeError):
            logger.exception("%s could not be read. It stays in the journal.", journal_key)
            continue
        if record:
            yield record


def _is_pruned(record: Record) -> bool:
    return record.is_pruned or bool(record.kept.get("is_pruned"))


def _has_ended(backend: Backend, record: Record, before: datetime) -> bool:
    if record.has_mail or record.is_midway or record.instruction or record.open_id:
        return False
    if record.adapter and "guarding" in record.kept:
        return _call_has_ended(backend, record, before)
    guarding = record.guarding
    if guarding and guarding.latest > before:
        return False
    if not record.escalation:
        return guarding is not None and guarding.status in _ENDED
    closed_at = read_time(record.escalation.get("closed_at"))
    if closed_at is None or closed_at > before:
        return False
    return not record.adapter or record.key not in _run_of(backend, record).get("escalations", ())


def _call_has_ended(backend: Backend, call: Record, before: datetime) -> bool:
    guarding, handle = Guarding(**call.kept["guarding"]), call.key.rpartition("/")[2]
    if guarding.latest > before or call.kept.get("act_before"):
        return False
    run = _run_of(backend, call)
    listed = [run.get("loose", ()), run.get("unsettled", ()), *run.get("escalations", {}).values()]
    is_over = guarding.status in _ENDED or bool(call.kept.get("standing"))
    return is_over and not any(handle in handles for handles in listed)


def _run_of(backend: Backend, record: Record) -> Json:
    return backend.read(f"loose-ends/{record.adapter}/run/{record.kept['run']}").kept


def _prune(backend: Backend, record: Record) -> None:
    if guarding := record.guarding:
        arguments = {name: digest_of(value) for name, value in guarding.arguments.items()}
        record.guarding = replace(_emptied(guarding), arguments=arguments)
    elif "guarding" in record.kept:
        # A later call in the run asks whether this one may have written, so the outcomes stay.
        guarding = Guarding(**record.kept["guarding"])
        steps = {step_id: _outline(step) for step_id, step in guarding.steps.items()}
        emptied = vars(replace(_emptied(guarding), steps=steps))
        record.kept |= {
            "guarding": emptied,
            "originals": {},
            "question": None,
            "warnings": [],
            "subject": "",
            "is_pruned": True,
        }
    if escalation := record.escalation:
        record.escalation = {name: escalation.get(name) for name in _OF_AN_ESCALATION} | {"account": _CLOSED}
    record.refusals, record.told, record.sent_as, record.is_pruned = [], [], {}, True
    backend.save(record)


def _emptied(guarding: Guarding) -> Guarding:
    return Guarding(
        workflow=guarding.workflow,
        arguments={},
        facts={"id": guarding.facts["id"], "authority": None, "amount": None},
        handoff={},
        steps={},
        expectations={},
        pausable={},
        latest=guarding.latest,
        clock_offset=guarding.clock_offset,
        status=guarding.status,
        detail=_FAILED if guarding.status == "compensated" else "",
        references=guarding.references,
        agent=guarding.agent,
    )


def _outline(step: Json) -> Json:
    evidence = {
        part: [{name: each[name] for name in _OF_EVIDENCE if name in each} for each in step[part]]
        for part in ("attempts", "checks")
    }
    return {name: step[name] for name in _OF_A_STEP if name in step} | {"input": {}, **evidence}
