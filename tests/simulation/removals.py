"""Safeguards, each with the edit that takes it out. The simulation must notice every one of them missing.

`seed` is a history that then goes wrong on both back ends. Where the server and the fake each have a part
of a safeguard, both parts are taken out.
"""

from tests.simulation.removing import Removal
from tests.simulation.violations import BROKEN, FALSE_ENDING, LEAKED, LOST, OVERLAP, TWICE, UNAPPROVED

CLIENT, GUARD, RULES = "loose_ends_client", "loose_ends_client.guard", "loose_ends_client.rules"
FAKE = "loose_ends_client.testing.fake_evidence"

_COUNTING = "escalations.domain.lookups.counting"
_ATTEMPT = f"{GUARD}.progress:Progress.attempt"
_FINDING_NOTHING = f"{RULES}.states:_finding_after_absence"
_FILL = "transactions.merging.arrival:Arrival.fill"
_SHAPES = f"{CLIENT}.redaction.shapes:redact_shapes"
_NO_FOLLOWING = f"{CLIENT}.clock:Clock.follow", "if not least <= self.origin <= most:", "if not self.origin:"
_NO_STEP_IS_LEFT_OUT = f"{RULES}.results:unapproved", "if left_out_at is not None and", "if False and"


def _dating_ahead(result):
    """Checks with this result keep the date that they came with."""
    return (
        (
            "transactions.merging.records:merge_checks",
            "dated(check.at, arrival.now)",
            f"dated(check.at, check.at if check.result == {result!r} else arrival.now)",
        ),
        (
            f"{FAKE}:FakeEvidence._merge_step",
            "self._dated(check, now)",
            f"self._dated(check, check.at if check.result == {result!r} else now)",
        ),
    )


def _not_correcting(field):
    return _FILL, "elif name in _MORE_CAUTIOUS and", f"elif name != {field!r} and name in _MORE_CAUTIOUS and"


REMOVALS = {
    # The guard's reading of an error
    "look-after-a-refusal": Removal(
        (_ATTEMPT, "if failure.seems_harmless and", "if not failure.is_final and failure.seems_harmless and"),
        finds=FALSE_ENDING,
        seed=21,
    ),
    "look-before-a-repeat": Removal(
        (_ATTEMPT, "if failure.seems_harmless and", "if failure.is_final and failure.seems_harmless and"),
        (f"{GUARD}.forward:_get_ready", 'if progress.steps[step_id]["attempts"]:', "if False:"),
        finds=TWICE,
        seed=1229,
    ),
    "wait-for-a-lagging-check": Removal(
        (f"{GUARD}.attempt_checks:_check_until_answered", "seconds=check.lag_seconds", "seconds=0"),
        finds=FALSE_ENDING,
        seed=113,
    ),
    "doubt-a-refusal-that-no-check-tests": Removal(
        (f"{GUARD}.attempt_checks:follow_up", "if not is_answered:", "if False:"),
        finds=FALSE_ENDING,
        seed=397,
    ),
    "hand-over-a-replayed-error": Removal(
        (f"{RULES}.idempotency:may_complete_later", "return replays_errors and", "return False and"),
        finds=TWICE,
        seed=144,
    ),
    # Weak evidence
    "doubt-a-contradicted-success": Removal(
        (_FINDING_NOTHING, "if attempt.outcome == AttemptOutcome.SUCCEEDED", "if False"),
        finds=FALSE_ENDING,
        seed=163,
    ),
    "date-no-absence-ahead": Removal(*_dating_ahead("absent"), finds=FALSE_ENDING, seed=27),
    "date-no-sighting-ahead": Removal(*_dating_ahead("present"), finds=FALSE_ENDING, seed=8322),
    "date-no-observation-ahead": Removal(
        (
            "transactions.merging.expectations:merge_expectations",
            "arrival.now, arrival.now)",
            "arrival.now, each.observed_at or arrival.now)",
        ),
        (f"{FAKE}:FakeEvidence._merge_expectation", "self._dated(seen, now)", "self._dated(seen, seen.at)"),
        finds=FALSE_ENDING,
        seed=16007,
    ),
    "doubt-an-absence-after-a-search": Removal(
        (_FINDING_NOTHING, " or _newest(sightings):", ":"), finds=FALSE_ENDING, seed=1212
    ),
    "doubt-an-absence-after-differs": Removal(
        (
            _FINDING_NOTHING,
            "if check.found_a_record and not",
            'if check.found_a_record and check.result != "differs" and not',
        ),
        finds=FALSE_ENDING,
        seed=16965,
    ),
    "take-a-longer-settle-time": Removal(
        _not_correcting("settle_seconds"),
        (f"{FAKE}:_corrected", "max(known.settle_seconds, read.settle_seconds)", "known.settle_seconds"),
        finds=FALSE_ENDING,
        seed=1629,
    ),
    "take-an-earlier-key-expiry": Removal(
        _not_correcting("key_expires_at"),
        (f"{FAKE}:_corrected", ", new.expires_at]", "]"),
        finds=TWICE,
        seed=272,
    ),
    "refuse-a-rash-correction": Removal(
        (_FILL, "_MORE_CAUTIOUS[name](stored, value) != stored", "value != stored"),
        (f"{FAKE}:_corrected", "max(known.settle_seconds, read.settle_seconds)", "read.settle_seconds"),
        finds=FALSE_ENDING,
        seed=1415,
    ),
    "correct-a-slow-clock": Removal(_NO_FOLLOWING, finds=FALSE_ENDING, seed=225),
    "correct-a-fast-clock": Removal(_NO_FOLLOWING, finds=LOST, seed=24),
    "wait-on-a-steady-clock": Removal(
        (
            f"{CLIENT}.clock_correction:time_by",
            'if timebase and timebase["boot"] == clock.boot():',
            "if False:",
        ),
        finds=TWICE,
        seed=2876,
    ),
    "withdraw-a-check": Removal(
        ("escalations.actions.intake.check_withdrawals:withdraw_check", "arrival.save()", "return"),
        (f"{FAKE}:FakeEvidence.withdraw", "self.arrival += 1", "return"),
        finds=FALSE_ENDING,
        seed=29,
    ),
    "revive-no-older-absence": Removal(
        (f"{RULES}.states:_own_finding", "if c.withdraws", "if False"), finds=FALSE_ENDING, seed=165
    ),
    # Closing
    "let-expectations-follow-edits": Removal(
        (
            f"{RULES}.expectations:read_expectations",
            "edits.apply_to(declared.expected)",
            "declared.expected, True",
        ),
        finds=FALSE_ENDING,
        seed=981,
    ),
    "notice-other-input": Removal(
        (f"{RULES}.results:unapproved", "if has_other_input", "if False"), finds=FALSE_ENDING, seed=238
    ),
    "notice-a-step-that-was-left-out": Removal(
        _NO_STEP_IS_LEFT_OUT,
        (f"{RULES}.closing:_set_aside_but_done", "if each.state.applied and", "if False and"),
        finds="was left out, and ran",
        seed=177,
    ),
    "notice-a-second-charge": Removal(
        _NO_STEP_IS_LEFT_OUT,
        (f"{RULES}.closing:wrong_writes", "duplicates(assessments, standing=True)", "()"),
        finds="stands 2 times",
        seed=1217,
    ),
    "wait-for-an-earlier-write": Removal(
        (f"{RULES}.closing:_possible_duplicate", "if settled_at is None:", "if True:"),
        finds="stands 2 times",
        seed=53,
    ),
    "undo-nothing-while-a-write-can-land": Removal(
        (f"{RULES}.plans:_compensating", "if settled_at and", "if False and"),
        finds=FALSE_ENDING,
        seed=1251,
    ),
    "say-what-was-left-out": Removal(
        ("escalations.domain.summary:outcome_in_general", "and _not_run(situation)", "and False"),
        finds="Every step happened",
        seed=231,
    ),
    # Restores, journals and large handoffs
    "repeat-nothing-in-the-journal": Removal(
        (f"{GUARD}.after_restore:objections", "if instruction.held is None:", "if True:"),
        finds=TWICE,
        seed=4817,
    ),
    "keep-an-undo-an-undo": Removal(
        (f"{GUARD}.handoff:new_evidence", "if is_unknown_undo else", "if False else"),
        finds="",
        seed=1236,
    ),
    "forget-a-lost-edit": Removal(
        (f"{GUARD}.after_restore:lost_edits", "if step_id in guarding.edited else", "if False else"),
        finds=UNAPPROVED,
        seed=6392,
    ),
    "resend-a-lost-handoff": Removal(
        (f"{CLIENT}.outbox:Outbox._read", "if record.open_id and", "if False and"), finds=LOST, seed=104
    ),
    "resend-evidence-with-its-handoff": Removal(
        (f"{CLIENT}.outbox:Outbox._hand_over", "resending.later_evidence(record)", "None"),
        finds=FALSE_ENDING,
        seed=2920,
    ),
    "give-records-an-owner": Removal(
        (f"{CLIENT}.ownership:Owners.ownership_of", 'if owner and owner["id"] == me.id:', "if owner:"),
        finds=FALSE_ENDING,
        seed=4,
    ),
    "keep-records-through-a-rotation": Removal(
        (f"{CLIENT}.identity:identity_in", "Identity(found[1], found[2])", "Identity(token, token)"),
        finds=TWICE,
        seed=99,
    ),
    "derive-keys-from-the-agent": Removal(
        (f"{GUARD}.opening:default_key", "if agent else", "if False else"),
        finds=FALSE_ENDING,
        seed=49,
    ),
    "shorten-a-large-handoff": Removal(
        (f"{CLIENT}.size_limit:fit_to_limits", "if is_within_limits(body) and", "if True or"),
        finds=LOST,
        seed=449,
    ),
    "approve-nothing-shortened": Removal(
        (
            "escalations.domain.missing_evidence:evidence_obstacles",
            "if each.step.id in shortened",
            "if False",
        ),
        (f"{CLIENT}.testing.fake_escalation:FakeEscalation._plan", "and not is_whole(action)", "and False"),
        finds=UNAPPROVED,
        seed=6989,
    ),
    "explain-a-refused-progress-record": Removal(
        (
            f"{CLIENT}.client:_require_handoff",
            'if refusal["kind"] == "handoff":',
            'if refusal["kind"] == "handoff" or next(iter([])):',
        ),
        finds=BROKEN,
        seed=716,
    ),
    "redact-basic-credentials": Removal(
        (_SHAPES, 'if "basic" in lowered:', "if False:"), finds=LEAKED, seed=10
    ),
    "redact-signatures": Removal((_SHAPES, 'if "signature" in lowered:', "if False:"), finds=LEAKED, seed=12),
    "redact-bot-tokens": Removal((_SHAPES, 'if "bot" in lowered:', "if False:"), finds=LEAKED, seed=54),
}

_PERMITS = "escalations.actions.permits"
_ANSWER = f"{_PERMITS}.requests:_answer"
_NOT_WRITTEN = f"{_PERMITS}.refusals:require_not_written"
_WITH_PEOPLE = f"{_PERMITS}.standing:Standing.with_people"
_HELD_FOR = "escalations.domain.held_names:_reason"
# The rules for going on are a second barrier to a step that is done or in doubt.
_ANY_STEP_IS_SAFE = (
    f"{_PERMITS}.refusals:require_safe",
    'raise asking.refusal("unsafe", " ".join(obstacles))',
    "return rules.PlannedStep(asking.assessment.step, asking.assessment.verdict)",
)

# These seeds are histories of replicas that ask for permits, which only the server plays.
PERMIT_REMOVALS = {
    "permit-nothing-done": Removal(
        (_NOT_WRITTEN, "if not assessment.state.done:", "if True:"), _ANY_STEP_IS_SAFE, finds=TWICE, seed=11
    ),
    "permit-nothing-in-doubt": Removal(
        (_ANSWER, "refusals.require_not_in_doubt(asking)", "pass"), _ANY_STEP_IS_SAFE, finds=TWICE, seed=943
    ),
    "permit-one-runner": Removal((_ANSWER, " and held.runner == asking.runner:", ":"), finds=TWICE, seed=11),
    "count-a-permit-without-a-result": Removal(
        (f"{_PERMITS}.overdue:expire_permits", "step.attempts.append(attempt)", "continue"),
        finds=TWICE,
        seed=123,
    ),
    "permit-no-other-input": Removal(
        (_NOT_WRITTEN, "if asking.input.", "if False and asking.input."), finds="other input was", seed=2
    ),
    "permit-nothing-while-a-person-has-it": Removal(
        (_WITH_PEOPLE, "next(reversed(self.work.open_escalations), None) or ", ""),
        finds="while a person has the order",
        seed=6,
    ),
    "permit-nothing-after-a-stop": Removal(
        (_WITH_PEOPLE, " or stopped_by(self.closed)", ""),
        _ANY_STEP_IS_SAFE,
        finds="after a person stopped the order",
        seed=12244,
    ),
    "permit-nothing-that-a-restore-forgot": Removal(
        (f"{_PERMITS}.refusals:_forgotten_attempt", "if restored_at is None or", "if True or"),
        finds=TWICE,
        seed=5,
    ),
    "escalate-an-unsettled-permit": Removal(
        (f"{_PERMITS}.overdue:watch", "if unsettled and", "if False and"), finds=LOST, seed=0
    ),
    "hold-a-name-in-doubt": Removal(
        (_HELD_FOR, "if doubted.intersection(name.touched_by):", "if False:"), finds=OVERLAP, seed=925
    ),
    "hold-a-name-while-a-person-has-it": Removal(
        (_HELD_FOR, "if has_escalation and", "if False and"), finds=OVERLAP, seed=6
    ),
    "hold-a-name-under-a-permit": Removal(
        (_HELD_FOR, "return HeldFor.PERMIT", 'return ""'), finds=OVERLAP, seed=22
    ),
}

# Their seeds are of histories with a connection, on the server.
LOOKUP_REMOVALS = {
    "prove-a-lookup-first": Removal(
        (f"{_COUNTING}:_absence", "if not context.is_proven:", "if False:"), finds=FALSE_ENDING, seed=10170
    ),
    "date-a-look-by-its-oldest-page": Removal(
        (f"{_COUNTING}:_check", "dated(finding.at, context.now)", "dated(context.now, context.now)"),
        finds=FALSE_ENDING,
        seed=4010,
    ),
    "let-a-pending-record-void-an-absence": Removal(
        (f"{_COUNTING}:_check", "is_sign = finding.voids_absence", "is_sign = False"), finds=TWICE, seed=3786
    ),
    "look-before-a-retry": Removal(
        ("escalations.actions.lookups.freshness:look_needed", "if stale else", "if False else"),
        finds=TWICE,
        seed=3786,
    ),
    "watch-after-closing": Removal(
        ("escalations.actions.lookups.schedule:Schedule.need", "days=connection.watch_days", "days=0"),
        finds=LOST,
        seed=2902,
    ),
}
