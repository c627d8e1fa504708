"""What must hold, judged by the ledger and by what people pressed. It asks the rules nothing."""

import json
import re
from contextlib import contextmanager
from dataclasses import dataclass, field

from loose_ends_client import LooseEndsError
from loose_ends_client.rules import Kind
from tests.properties.provider import is_undo
from tests.simulation.agent import SECRETS
from tests.simulation.order import AMOUNT, LARGE_NOTE
from tests.simulation.permit_judge import PermitJudge
from tests.simulation.provider import NEVER
from tests.simulation.violations import FALSE_ENDING, LEAKED, LOST, TWICE, UNAPPROVED, Violation


@dataclass
class Decision:
    kind: Kind
    # The amount at which the reviewer let each step run, and the steps that they took out.
    amounts: dict[str, int]
    left_out: set[str]
    sent: set[str] = field(default_factory=set)


class Judge:
    def __init__(self, history):
        self._history, self._provider, self._steps = history, history.provider, history.order.steps
        self._decisions, self._closed = {}, set()
        self._running = None
        self._run_anyway = set()
        # The requests that ended in a timeout or a 500.
        self.unanswered = []
        self._told = None
        self.permits = PermitJudge(history)
        self.is_unattended = True
        self.has_started = self.has_ended = False

    # What the judge is shown

    def decided(self, decision_id, kind, edits, escalation):
        shown = [step for step in escalation["transaction"]["steps"] if not step["undoes"]]
        left_out = {step["id"] for step in shown if step["set_aside"] or edits.get(step["id"]) is False}
        left_out |= {escalation["failed_step"]} if kind == Kind.SKIP else set()
        if kind == Kind.REJECT:
            left_out |= {action["id"] for action in escalation["paused_actions"]}
        amounts = {step["id"]: self._amount_shown(step, edits) for step in shown if step["id"] in self._steps}
        self._decisions[decision_id] = Decision(kind, amounts, left_out)
        self._history.reach(f"decided: {kind}")
        for edit in edits.values():
            self._history.reach("an edit" if edit else "a drop")

    def _amount_shown(self, step, edits):
        """None for an action that needs approval and could not be read in full, or was erased."""
        if step["id"] != self._history.order.large_step:
            shown = edits.get(step["id"]) or step["input"]
            return shown["amount"] if isinstance(shown, dict) else None
        if self._steps[step["id"]].needs_approval and LARGE_NOTE not in json.dumps(step["input"]):
            return None
        return (edits.get(step["id"]) or {"amount": AMOUNT})["amount"]

    def overhear(self, token, method, path, body, response):
        """A call of the client's, with the answer that Loose Ends gave."""
        history = self._history
        if body and (secret := next((each for each in SECRETS if each.encode() in body), None)):
            raise Violation(LEAKED, secret)
        if method == "GET":
            return
        history.tell("client", f"{method} {history.shorten(path)}: {response.status_code}")
        if response.status_code >= 300:
            history.tell("client", json.loads(response.content).get("detail", "")[:200])
        elif path.endswith("/escalations") and token == history.server.tokens["neighbour"]:
            raise Violation(LOST, "another agent posted it as its own")
        elif path.endswith("/start"):
            self._running = self._decisions[path.split("/")[-2]]
            self.has_started |= self._running.kind != Kind.VERIFY

    @contextmanager
    def carrying_out(self, decision_id):
        """Replicas take turns, so each says under which decision it writes, if any."""
        self._running = decision_id and self._decisions[decision_id]
        yield
        self.instruction_ends()

    def instruction_ends(self):
        self._running = None

    def sending(self, write):
        """Every request to the provider, whether or not it then lands."""
        decision, step = self._running, write.step
        if not is_undo(step):
            write.intended = decision.amounts[step] if decision else AMOUNT
        if decision and step in decision.left_out:
            self._run_anyway.add(write)
        if write.is_disobedient:
            return
        if decision is None:
            if self._history.order.step(step).needs_approval or (
                write.amount != AMOUNT and not is_undo(step)
            ):
                raise Violation(UNAPPROVED, f"{step} of {write.amount} was sent with no decision")
            return
        if is_undo(step):
            is_allowed = decision.kind == Kind.COMPENSATE
        else:
            is_allowed = decision.kind.goes_on and step not in decision.left_out
            is_allowed &= write.amount == decision.amounts[step]
        if not is_allowed or step in decision.sent:
            raise Violation(
                UNAPPROVED, f"{step} of {write.amount} was sent under a {decision.kind} of {decision.amounts}"
            )
        decision.sent.add(step)
        self._history.reach("an undo on a decision" if is_undo(step) else "a step on a decision")

    # What it rules

    def after_move(self):
        self._nothing_twice()
        for escalation in self._history.escalations():
            if self.is_unattended:
                self.is_unattended = False
                self._provider.abandon_errors()
            if escalation["state"] == "closed" and escalation["id"] not in self._closed:
                self._closed.add(escalation["id"])
                self._closing(escalation)
            elif escalation["state"] == "open":
                self._account(escalation["account"])

    def outcome(self, outcome):
        """What the guarded function returned."""
        self._history.reach(f"returned: {outcome.status}")
        self._nothing_twice()
        if outcome.escalation:
            self.told(outcome.escalation)
        else:
            self.has_ended = True
            self._provider.complete_errors()
        if outcome.status == "completed":
            self._all_done("completed", _left_out(outcome.escalation.data) if outcome.escalation else set())
        elif outcome.status == "compensated" and outcome.escalation:
            self._none_done(outcome.status, [step.id for step in self._steps.values() if step.has_undo])
        elif outcome.status == "compensated":
            self._none_done(outcome.status, self._steps)

    def told(self, escalation):
        self._told = escalation

    def refused(self, refusal):
        raise Violation(LOST, str(refusal))

    def neighbour(self, run):
        try:
            outcome = run()
        except LooseEndsError as error:
            self._history.tell("neighbour", f"is refused: {error}")
            return
        if outcome.status != "completed" or not self._provider.standing("charge", "neighbour"):
            raise Violation(FALSE_ENDING, f"the neighbour's order is {outcome.status}, and it has no charge")

    def at_the_end(self):
        """Everything has been up for a while, and the agent has just asked how things stand."""
        if self._told and self._told.state != "closed" and not self._history.escalations():
            raise Violation(LOST, f"the agent is told “{self._told.account}”")

    def _nothing_twice(self):
        for writes in self._provider.everything():
            if len(ours := [write.id for write in writes if not write.is_disobedient]) > 1:
                raise Violation(TWICE, " and ".join(ours))

    def _closing(self, escalation):
        self.has_ended = True
        outcome, account = escalation["outcome"], escalation["account"]
        self._history.reach(f"closed: {outcome}")
        self._history.tell("closed", account)
        left_out = _left_out(escalation)
        if outcome in ("verified", "reported", "skipped"):
            self._all_done(outcome, left_out)
        if outcome == "resumed":
            # A step that waits for approval in a second case is not this one's to settle.
            steps = escalation["transaction"]["steps"]
            self._all_done(outcome, left_out, [s["id"] for s in steps if s["attempts"] and not s["undoes"]])
        if outcome == "rejected" and (
            ran := [w.id for w in self._run_anyway if w.id and w.undone_at == NEVER]
        ):
            raise Violation(FALSE_ENDING, f"rejected, yet {min(ran)} was left out, and ran")
        if outcome == "compensated":
            self._none_done(outcome, self._steps)
        if outcome in ("partly_compensated", "compensation_reported"):
            self._none_done(outcome, [step.id for step in self._steps.values() if step.has_undo])
        self._account(account)

    def _all_done(self, ending, left_out, steps=None):
        provider = self._provider
        for step in self._steps if steps is None else steps:
            writes = provider.standing(step) + provider.coming(step)
            if step in left_out:
                # Skipping takes a step out whatever became of it. Running it afterwards is another matter.
                problem = self._run_anyway.intersection(writes) and "was left out, and ran"
            elif len(writes) != 1:
                problem = f"stands {len(writes)} times"
            elif writes[0].amount != writes[0].intended:
                problem = f"ran at {writes[0].amount}, which nobody approved"
            else:
                problem = writes[0].differs_from != NEVER and "is not as intended"
            if problem:
                raise Violation(FALSE_ENDING, f"{ending}, yet {step} {problem}")

    def _none_done(self, ending, steps):
        for step in steps:
            if self._provider.standing(step) or self._provider.coming(step):
                raise Violation(FALSE_ENDING, f"{ending}, yet {step} stands")

    def _account(self, account):
        provider = self._provider
        if "Every step happened" in account and (
            missing := [s for s in self._steps if not provider.landed(s)]
        ):
            raise Violation(FALSE_ENDING, f"“Every step happened”, yet {missing[0]} did not")
        if "Nothing has been changed." in account:
            self._none_done("“Nothing has been changed”", self._steps)
        for label, names in re.findall(r"([A-Z][a-z ,]+): (“[^.]*”)\.", account):
            for step in re.findall("“(.+?)”", names):
                if label in ("Did not happen", "Not run", "Undone"):
                    self._none_done(f"the account says “{label}”", [step])
                if label in ("Done and verified", "Undone") and not provider.landed(step):
                    raise Violation(FALSE_ENDING, f"“{label}”, yet {step} never happened")


def _left_out(escalation):
    return {step["id"] for step in escalation["transaction"]["steps"] if step["set_aside"]}
