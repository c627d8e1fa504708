/** Run a transaction from wherever Loose Ends says that it stands: complete it, undo it, or hand it over. */

import { Refused } from "../errors.ts";
import { askOnly } from "./attempt.ts";
import { type Step, undoOf } from "./declaration.ts";
import { DefiniteFailure, handoff, named, recording, Stop } from "./messages.ts";
import { type Outcome, outcome } from "./outcome.ts";
import type { Progress } from "./progress.ts";
import { drive, Patience, TakenOver } from "./steps.ts";

export async function run(progress: Progress): Promise<Outcome> {
  await progress.refresh();
  if (!progress.hasEscalated && !progress.hasEnded && progress.tried.length === 0) {
    await progress.record(recording(progress.declared));
  }
  for (;;) {
    const wasGoingOn = isGoingOn(progress);
    try {
      await (wasGoingOn ? goForward(progress) : windUp(progress));
    } catch (error) {
      if (!(error instanceof Stop || error instanceof TakenOver)) throw error;
      await progress.refresh();
      if (error instanceof Stop && !progress.openEscalation) {
        // Another process has ended it meanwhile, or has begun to undo it.
        if (wasGoingOn && !error.step.undoes && !isGoingOn(progress)) continue;
        await handOver(progress, error);
      }
    }
    return outcome(progress);
  }
}

/** Get the results of the steps that have run, and test that their input was the same. */
export async function recall(progress: Progress): Promise<void> {
  for (const step of progress.tried) await askOnly(progress, step);
}

function isGoingOn(progress: Progress): boolean {
  const isUndoing = progress.held?.steps.some((step) => step.undoes && step.attempts.length);
  return !(progress.openEscalation || progress.hasEnded || isUndoing);
}

async function goForward(progress: Progress): Promise<void> {
  for (const step of progress.declared.steps) {
    if (progress.finished.has(step.id) || progress.heldStep(step)?.set_aside) continue;
    if (step.needsApproval && !progress.wasTried(step)) {
      if (progress.hasEscalated && (await askOnly(progress, step)) === "escalated") throw new TakenOver();
      throw new Stop(
        "approval_required",
        step,
        "was held for approval",
        `${named(step)} waits for a person.`,
      );
    }
    try {
      await drive(progress, step);
    } catch (error) {
      if (!(error instanceof DefiniteFailure && progress.declared.tx.compensates)) throw error;
      if (!standing(progress).every((each) => canUndo(progress, each))) throw error;
      return undoAll(progress);
    }
  }
  await reconcile(progress);
  await progress.record({ status: "completed" });
}

async function reconcile(progress: Progress): Promise<void> {
  const { expectations, steps, tx } = progress.declared;
  const patience = new Patience(progress);
  const setAside = steps.filter((step) => progress.heldStep(step)?.set_aside).map((step) => step.id);
  for (let tries = 1; expectations.length; tries++) {
    const { problems, ...observed } = await progress.observe();
    await progress.record(observed);
    const unmet = progress.held?.expectations.find(
      (each) => !each.met && !each.outdated && !setAside.includes(each.step ?? ""),
    );
    if (!unmet) return;
    if (tries < tx.tries && (await patience.pause())) continue;
    const step = steps.find(({ id }) => id === unmet.step) ?? (steps.at(-1) as Step);
    const summary = problems.join(" ") || `“${unmet.description ?? unmet.id}” is not as expected.`;
    throw new Stop("reconciliation_failed", step, "did not pass the final check", summary);
  }
}

/** Finish the undoing that another process began, unless it was a person's decision. */
async function windUp(progress: Progress): Promise<void> {
  await recall(progress);
  if (!progress.hasEscalated && progress.held?.status !== "completed") await undoAll(progress);
}

/** Return the steps that have happened or may have, and have not been undone, last first. */
function standing(progress: Progress): Step[] {
  const nothingLeft = ["prepared", "rejected", "absent", "compensated"];
  const isUndone = (step: Step) => {
    const undo = undoOf(step);
    return (
      undo && progress.isDone(undo) && (progress.finished.has(undo.id) || !undo.check || progress.hasEnded)
    );
  };
  return progress.tried
    .filter((step) => !nothingLeft.includes(progress.stateOf(step)) && !isUndone(step))
    .reverse();
}

/** Nothing is undone unasked once the commit point is done, or if a step would have to stay. */
function canUndo(progress: Progress, step: Step): boolean {
  return Boolean(step.undo && !step.commitPoint && progress.isDone(step));
}

async function undoAll(progress: Progress): Promise<void> {
  const planned = standing(progress).filter((step) => canUndo(progress, step));
  // Another process may have tried the refused step again, and succeeded.
  const objection = async () => {
    const other = standing(progress).find((step) => !planned.includes(step));
    const summary = other && `Another process ran ${named(other)} while the transaction was being given up.`;
    return other && new Stop("reconciliation_failed", other, "stands in the way of undoing", summary ?? "");
  };
  for (const step of planned) {
    const undo = undoOf(step) as Step;
    // The undo may need the record, which Loose Ends has only redacted, or not at all.
    if (!progress.finished.has(step.id) && !progress.wasTried(undo)) await progress.check(step);
    if (progress.stateOf(step) === "compensated") continue;
    await drive(progress, undo, () => progress.refresh().then(objection));
  }
  if (!progress.hasEnded) await progress.record({ status: "abandoned" });
  const objected = await objection();
  if (objected) throw objected;
}

async function handOver(progress: Progress, why: Stop): Promise<void> {
  const { declared, transport, held } = progress;
  // Replicas that stop at once choose the same key, so that they open one case.
  const key = [declared.id, ...(held?.escalations.slice(0, 1).map(({ id }) => id) ?? [])].join("#");
  const waiting = declared.steps.filter(
    (step) =>
      !progress.wasTried(step) &&
      !progress.heldStep(step)?.set_aside &&
      !(step === why.step && why.reason === "unknown_outcome"),
  );
  try {
    await transport.request("post", "/escalations", { body: handoff(declared, why, key, waiting) });
    await progress.refresh();
  } catch (error) {
    if (!(error instanceof Refused && error.code === "key_reused")) throw error;
    await progress.refresh();
    if (!progress.openEscalation) throw error;
  }
}
