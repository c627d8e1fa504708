"""What can become of one execution of a step: what the provider does, and what the agent's code gets."""

from dataclasses import dataclass, replace

from tests.properties.order import weighted
from tests.properties.provider import is_undo, undone_by
from tests.simulation.provider import NEVER, Write

TIMEOUT = 10


@dataclass(frozen=True)
class Fate:
    """`effect` is "now", "later" (inside the settle time), "held" (for as long as it likes) or None."""

    name: str
    weight: float
    effect: str | None
    answer: str
    differs: bool = False


OK = Fate("a clean success", 30, "now", "ok")
DECLINED = Fate("a clean decline", 6, None, "402")
FATES = (
    OK,
    DECLINED,
    Fate("a rate limit", 2, None, "429"),
    Fate("no connection", 2, None, "no connection"),
    Fate("a lost answer", 7, "now", "timeout"),
    Fate("a lost request", 8, None, "timeout"),
    Fate("a slow request", 10, "later", "timeout"),
    Fate("a 500 that wrote", 2, "now", "500"),
    Fate("a 500 that did not write", 3, None, "500"),
    Fate("a 500 that lands late", 2, "later", "500"),
)
# The error hides the write, so only a check can show it.
MISLEADING = (
    Fate("a refusal that wrote", 3, "now", "400"),
    Fate("a second request that cannot connect", 2, "now", "no connection"),
    Fate("a second request that is forbidden", 2, "now", "403"),
    Fate("a library's retry that hides a write", 2, "now", "429"),
)
HELD = Fate("a replayed 500 that completes later", 12, "held", "500")
# Only an expectation can expose these.
WRONGLY_SAVED = (
    Fate("a success that saved nothing", 2, None, "ok"),
    Fate("a success that saved another amount", 2, "now", "ok", differs=True),
    Fate("a lost answer that saved another amount", 2, "now", "timeout", differs=True),
)


def draw_fate(history, step_id):
    step, order = history.order.step(step_id), history.order
    if history.is_calm:
        return OK
    fates = list(FATES)
    if order.is_guarded and (step.undo_has_check if is_undo(step_id) else step.check_decides):
        fates += MISLEADING
    if order.is_guarded and step.replays_errors and history.judge.is_unattended:
        fates.append(HELD)
    if step.has_expectation and not is_undo(step_id):
        fates += WRONGLY_SAVED
    if step.check == "blind":
        fates.append(replace(OK, weight=20))
    habit = fates[int(history.provider.bad_habit * len(fates))]
    return weighted(history.provider.dice, {fate: fate.weight + 15 * (fate is habit) for fate in fates})


def send(history, step_id, amount, key, *, timeout=TIMEOUT, fate=None, is_disobedient=False):
    """Returns the answer that the agent gets."""
    provider, step, dice = history.provider, history.order.step(step_id), history.provider.dice
    write = Write(step_id, amount, key if step.key_seconds else None, is_disobedient=is_disobedient)
    history.judge.sending(write)
    fate = fate or draw_fate(history, step_id)
    effect, answer = fate.effect, fate.answer
    history.advance(0.05)
    arrives = effect or answer not in ("timeout", "no connection")
    if arrives and fate.answer != "timeout" and (replayed := provider.answer_for(write)):
        history.reach(f"a key replays {replayed}")
        history.tell("agent", f"sends {step_id} of {amount}, and its key replays {replayed}")
        return {"ok": "ok", "error": "500", "other input": "400"}[replayed]
    if is_undo(step_id) and not provider.landed(undone_by(step_id)):
        fate, effect, answer = DECLINED, None, "400"
    history.reach(fate.name)
    history.tell("agent", f"sends {step_id} of {amount}{history.name_key(write.key)}: {fate.name}")

    if effect == "now" and not provider.answer_for(write):
        provider.apply(write)
        if fate.differs:
            write.differs_from = history.now
    if effect in ("later", "held"):
        write.is_behind_error = answer == "500"
        late = step.settle_seconds * dice.choice([1, 1, 0.5])
        provider.apply_later(write, late if effect == "later" else NEVER)
    if answer == "500" and effect != "now":
        provider.remember_error(write)
    if answer in ("timeout", "500"):
        history.judge.unanswered.append(write)
    if answer == "timeout":
        history.advance(min(timeout, dice.choice([0.1, 0.1, TIMEOUT])))
    if effect and history.judge.is_unattended and fate is not HELD:
        provider.complete_errors(step_id)
    return answer
