"""One order: the truth about it, and the real actions through which its agent and reviewers reach us."""

from datetime import timedelta

from django.utils import timezone
from hypothesis import note

from escalations.actions.intake import evidence
from escalations.actions.intake import hand_over as intake
from escalations.actions.remediation import authority, decisions, results
from escalations.actions.remediation import start as starting
from escalations.actions.sweep import sweep
from escalations.domain.situation import load_situations
from escalations.models import Escalation
from escalations.schemas import escalations
from escalations.selectors.access import RELATED
from loose_ends.core.refusals import Conflict
from loose_ends_client.rules import CheckResult, Kind
from tests.properties.provider import FATES, Provider, Terms
from tests.properties.runner import Runner


def weighted(dice, weights):
    return dice.choices(list(weights), list(weights.values()))[0]


class Order:
    """Charge the customer, book the same amount, and perhaps pay a partner once a person agrees."""

    def __init__(self, world, dice, seen, name):
        self.world, self.dice, self.seen, self.name = world, dice, seen, name
        self.agent = world.agent.record
        self.skew = timedelta(seconds=dice.choice([-2, 0, 2]))
        self.amount = dice.choice([50, 50, 500])
        lifetime = dice.choice([None, 400, 400, 900, 2500, 86400])
        expires_at = lifetime and timezone.now() + timedelta(seconds=lifetime)
        self.provider = Provider(Terms(dice.choice([20, 120, 120]), expires_at, dice.random() < 0.4), seen)
        self.keyed = bool(lifetime) or dice.random() < 0.5
        self.steps = ["charge", "book", "payout"][: dice.choice([2, 2, 3])]
        self.expects_balance = dice.random() < 0.9
        self.runners, self.unsent, self.sent, self.stops = [], [], [], 0
        self.started_kinds, self.decided_on, self.started = set(), {}, set()
        self.judged, self.phase, self.seen_balanced_at = set(), "", None
        self._situations = None
        note(f"{name}: {self.provider.terms}, keyed={self.keyed}, skew={self.skew.total_seconds()}")

    # What really happens

    def send(self, step, key, edits, fate):
        settle = self.provider.terms.settle_seconds
        delay = self.dice.choice([settle, settle, settle / 2])
        outcome = self.provider.send(step, key, edits.get("amount", self.amount), fate, delay)
        self.tell(f"sends {step} with {key} {edits}: {fate}, seen as {outcome}")
        return {"at": self.agent_time(), "outcome": outcome}

    def look(self, step, lag_seconds=0, *, by_hand=False):
        result = self.provider.look(step, lag_seconds)
        how = {"method": "manual", "detail": "The dashboard"} if by_hand else {"method": "status_endpoint"}
        at = timezone.now().isoformat() if by_hand else self.agent_time()
        return {"id": step, "checks": [{"at": at, "result": result, "lag_seconds": lag_seconds, **how}]}

    def balanced(self):
        return self.provider.total("charge") == self.provider.total("book")

    def observe(self):
        """The balance holds before anything is written too, so a stale observation of it is misleading."""
        self.provider.catch_up()
        moving = self.provider.in_transit or any(runner.may_still_send() for runner in self.runners)
        observed = "still moving" if moving else self.balanced()
        if observed is True:
            self.seen_balanced_at = timezone.now()
        seen = {"id": "balanced", "expected": True, "observed": observed, "observed_at": self.agent_time()}
        return [seen] if self.expects_balance else []

    def agent_time(self):
        return (timezone.now() + self.skew).isoformat()

    def wait(self, seconds, *, sweeping=True):
        self.world.clock.shift(seconds)
        self.tell(f"waited {seconds:.0f} s")
        self.provider.catch_up()
        if sweeping:
            sweep()
        self._situations = None

    def tell(self, what):
        self.world.clock.shift(0.002)
        note(f"  {timezone.now():%H:%M:%S} {what}")

    # What Loose Ends holds

    def situations(self):
        if self._situations is None:
            rows = Escalation.objects.filter(transaction__external_id=self.name).select_related(*RELATED)
            self._situations = load_situations(list(rows.order_by("created_at")))
        return self._situations

    def still_open(self):
        return [each for each in self.situations() if not each.escalation.is_closed]

    def in_flight(self):
        return next(
            (s.remediation for s in self.situations() if s.remediation and s.remediation.in_flight), None
        )

    def evidence_count(self):
        case = self.situations()[0].case
        checks = [c for step in case.steps for c in step.checks if c.result != CheckResult.INCONCLUSIVE]
        attempts = [attempt for step in case.steps for attempt in step.attempts]
        return len(checks) + len(attempts) + sum(len(each.observations) for each in case.expectations)

    # The real actions

    def act(self, action, *arguments, actor):
        """Returns a 409 in place of the answer. Any other refusal is a fault."""
        self._situations = None
        self.world.clock.shift(0.002)
        try:
            return action(*arguments, actor=actor)
        except Conflict as refusal:
            self.tell(f"{action.__name__} refused: {refusal.code}")
            self.seen[f"refused: {refusal.code}"] += 1
            return refusal

    def begin(self):
        """The agent's own run, up to its first stop."""
        terms, expectations = self.provider.terms, self.observe()
        steps = [
            {
                "id": step,
                "input": {"amount": self.amount},
                "editable": ["amount"],
                "compensation": "Reverse it" if step != "payout" else None,
                "settle_seconds": terms.settle_seconds,
                "attempts": [],
            }
            for step in self.steps
        ]
        for step in steps if self.keyed else ():
            expires_at = terms.keys_expire_at and terms.keys_expire_at.isoformat()
            step["idempotency"] = {
                "key": step["id"],
                "expires_at": expires_at,
                "replays_errors": terms.replays_errors,
            }
        self.world.clock.shift(1)
        stop = {"reason": "approval_required" if len(steps) > 2 else "reconciliation_failed"}
        for step in steps[:2]:
            fate = weighted(self.dice, FATES | {"ok": 10})
            step["attempts"] = [self.send(step["id"], step["id"] if self.keyed else None, {}, fate)]
            if step["attempts"][0]["outcome"] != "succeeded":
                stop = {"failed_step": step["id"]}
                if self.dice.random() < 0.2:
                    self.unsent.append({"steps": [{"id": step["id"], "attempts": step.pop("attempts")}]})
                break
        details = {"steps": steps, "expectations": expectations}
        details["amount"] = {"value": self.amount, "currency": "EUR"}
        if self.dice.random() < 0.2:
            details["authority"] = {"expires_at": (timezone.now() + timedelta(seconds=600)).isoformat()}
        self.first_stop = stop, details
        self.hand_over()

    def hand_over(self):
        """Again under a new key, this is an agent that restarted and knows only what it knew at first."""
        stop, details = self.first_stop
        self.stops += 1
        body = {"key": f"{self.name}-{self.stops}", "title": "Stopped", "remediations": list(Kind), **stop}
        body["paused_actions"] = [{"id": step} for step in self.steps[2:]]
        self.tell(f"hands over {body['key']}: {stop}")
        handoff = escalations.Handoff.model_validate(body | {"transaction": {"id": self.name, **details}})
        assert self.act(intake.hand_over, handoff, actor=self.agent).created

    def post(self, message, person=None):
        """Evidence, or a result if it names a remediation."""
        body = {name: value for name, value in message.items() if name != "remediation"}
        self.tell(f"posts {message}")
        if "remediation" in message:
            action, target, posted = results.report_result, message["remediation"], escalations.Result
        else:
            situation = self.dice.choice(self.still_open() or self.situations())
            action, target, posted = evidence.add_evidence, situation.escalation.pk, escalations.NewEvidence
        answer = self.act(action, target, posted.model_validate(body), actor=person or self.agent)
        assert not isinstance(answer, Conflict), answer.detail
        if person is None:
            self.sent.append(message)

    def decide(self, situation, kind, person, edits=None, evidence_seen=None):
        """On `situation` as the person read it, which may have been long ago."""
        evidence_seen = self.evidence_count() if evidence_seen is None else evidence_seen
        body = {"kind": kind, "revision": situation.escalation.revision, "reason": "Why not"}
        self.tell(f"{person} decides to {kind} {situation.escalation.key} {edits or ''}")
        decision = escalations.Decision.model_validate(body | {"edits": edits or {}})
        remediation = self.act(decisions.decide, situation.escalation.pk, decision, actor=person)
        if isinstance(remediation, Conflict):
            return None
        self.decided_on[remediation.pk] = evidence_seen
        return remediation

    def start(self, remediation):
        if remediation.state == "proposed" and remediation.pk not in self.started:
            self.act(decisions.approve, remediation.pk, actor=self.world.manager.record)
            self.seen["second approval"] += 1
        evidence_now = self.evidence_count()
        name = escalations.Starting(runner=f"runner-{self.dice.random()}")
        instruction = self.act(starting.start, remediation.pk, name, actor=self.agent)
        if isinstance(instruction, Conflict):
            return None
        self.tell(f"starts the {remediation.kind}: {instruction['run']} before {instruction['act_before']}")
        assert remediation.pk not in self.started, "A decision was started twice."
        if remediation.kind != Kind.VERIFY:
            assert self.decided_on[remediation.pk] == evidence_now, "It started on evidence nobody had seen."
        self.started.add(remediation.pk)
        self.started_kinds.add(remediation.kind)
        self.runners.append(Runner(self, remediation, instruction))
        return self.runners[-1]

    def renew(self, situation, seconds):
        expires_at = (timezone.now() + timedelta(seconds=seconds)).isoformat()
        renewal = escalations.Renewal.model_validate(
            {"expires_at": expires_at, "reason": "The customer agreed"}
        )
        self.tell(f"renews for {seconds} s")
        self.act(authority.renew_authority, situation.escalation.pk, renewal, actor=self.world.manager.record)
