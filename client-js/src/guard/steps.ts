/** Bring one step to an end. Whether it may run is for Loose Ends to say; this only asks, looks and waits. */

import { backoff, Stopwatch, sleep } from "../clock.ts";
import { Busy } from "../errors.ts";
import type { Found } from "../reading/findings.ts";
import type { Schemas } from "../schemas.ts";
import { type Attempted, attempt, decline, firstLine, refused } from "./attempt.ts";
import { commits, type Step } from "./declaration.ts";
import { DefiniteFailure, named, Stop } from "./messages.ts";
import type { Progress } from "./progress.ts";

/** A person has the transaction, or stopped it. */
export class TakenOver extends Error {}

/** How much longer one execution may wait for one step. */
export class Patience {
  readonly #progress: Progress;
  readonly #began = new Stopwatch();
  #pauses = 0;

  constructor(progress: Progress) {
    this.#progress = progress;
  }

  /** Sleep with backoff and return true, or return false at once if there is no time for it. */
  async pause({ least = 0, most = Number.POSITIVE_INFINITY } = {}): Promise<boolean> {
    const { declared, remediation, transport } = this.#progress;
    // Keep some time back for reporting a remediation's result.
    const toAct = remediation ? (remediation.actBefore - transport.clock.latest()) / 1000 - 5 : Infinity;
    const left = Math.min(declared.tx.waitSeconds - this.#began.most / 1000, toAct);
    if (left <= least) return false;
    await sleep(Math.min(Math.max(Math.min(backoff(++this.#pauses), most), least), left));
    return true;
  }
}

/**
 * Return once the step is done, or throw a Stop. `objection` is asked with the permit in hand, when nobody
 * else can write. Under a remediation, the step is tried once.
 */
export async function drive(progress: Progress, step: Step, objection?: () => Promise<Stop | undefined>) {
  const patience = new Patience(progress);
  let [tries, last]: [number, Attempted | undefined] = [0, undefined];
  const mayTry = () =>
    progress.remediation
      ? tries === 0
      : progress.isDone(step) ||
        !(refused(progress, step) || last?.isRunning() || tries >= progress.declared.tx.tries);
  // The state says how the step stood a while ago, so look again before anything is repeated.
  let found = progress.wasTried(step) ? await progress.check(step) : undefined;
  if (progress.remediation && found?.showsWrite) {
    throw stop(
      "reconciliation_failed",
      step,
      "was found",
      `${named(step)} was not run: a new check found it.`,
    );
  }
  while (!(last && (progress.isDone(step) || last.ending.outcome === "succeeded"))) {
    if (["differs", "compensated"].includes(progress.stateOf(step))) throw disagreement(progress, step);
    if (!mayTry()) {
      const isOurs = progress.remediation || !progress.openEscalation;
      const canSettle = isOurs && progress.isInDoubt(step) && progress.canDecide(step);
      if (!(canSettle && (await patience.pause()))) throw failure(progress, step, last);
      found = await progress.check(step);
      continue;
    }
    const asked = new Stopwatch();
    const answer = await progress.ask(step);
    if (!("code" in answer)) {
      const permit = { form: answer, asked };
      const objected = await objection?.();
      if (objected) await decline(progress, permit, objected.message);
      if (objected) throw objected;
      [tries, last] = [tries + 1, await attempt(progress, step, permit)];
      if (last.wasChecked) await progress.refresh();
      else found = await progress.check(step);
      if (!mayTry() || progress.heldStep(step)?.verdict.retry !== "safe") continue;
      if (!(await patience.pause({ least: last.ending.retryAfter ?? 0 })))
        throw failure(progress, step, last);
      found = await progress.check(step);
    } else if (answer.code === "already_applied") {
      if (!progress.isDone(step)) found = await progress.check(step);
      break;
    } else if (answer.code === "in_doubt") {
      const canWait =
        progress.canDecide(step) && (!found || (await patience.pause(until(progress, step, answer))));
      if (!canWait) throw inDoubt(progress, step, answer.detail);
      found = await progress.check(step);
    } else if (answer.code === "in_progress" || answer.code === "conflict") {
      if (!(await patience.pause({ least: answer.retryAfter ?? 0 }))) throw new Busy(answer.detail);
      await progress.refresh();
      if (progress.wasTried(step) && !progress.isInDoubt(step)) found = await progress.check(step);
    } else if (answer.code === "escalated") {
      throw new TakenOver(answer.detail);
    } else {
      if (progress.isDone(step)) requireNoRecordLeft(progress, step);
      throw stop("rejected", step, "was held back", answer.detail);
    }
  }
  // After a handoff, a person has seen how the earlier attempts ended.
  if (progress.isDone(step) && (last || !progress.hasEscalated)) requireNoRecordLeft(progress, step);
  await confirm(progress, step, found);
}

/** Throw a Stop unless the step is done. A success that its check cannot find yet is waited for. */
export async function confirm(progress: Progress, step: Step, lastFound: Found | undefined): Promise<void> {
  const { steps } = progress.declared;
  // What cannot be undone waits until a check has confirmed every earlier step.
  const needsProof = !step.undoes && steps.slice(steps.indexOf(step) + 1).some(commits);
  const patience = new Patience(progress);
  let found = lastFound;
  const isMissing = () =>
    progress.stateOf(step) === "accepted" &&
    progress.canDecide(step) &&
    (needsProof || (found?.result === "absent" && step.check));
  while (isMissing() && (await patience.pause())) found = await progress.check(step);
  if (isMissing() || !progress.isDone(step)) throw disagreement(progress, step);
  progress.finished.add(step.id);
}

/** A record proves no success if the step was refused. WooCommerce keeps an order with a bad coupon. */
function requireNoRecordLeft(progress: Progress, step: Step): void {
  const attempts = progress.heldStep(step)?.attempts ?? [];
  const wroteNothing = attempts.every(({ outcome }) => outcome === "rejected" || outcome === "not_sent");
  if (refused(progress, step) === "write" || (attempts.length && wroteNothing)) {
    const summary = `${lastError(progress, step)} Yet its check found a record, which may be unfinished.`;
    throw stop("reconciliation_failed", step, "failed, but left a record", summary);
  }
}

/** Wake up just when a check that finds nothing begins to count. */
function until(progress: Progress, step: Step, { settled_at }: Schemas["PermitRefusal"]) {
  const seconds = (Date.parse(settled_at ?? "") - progress.transport.clock.now()) / 1000;
  const most = seconds + (progress.checkOf(step)?.lagSeconds ?? 0) + 0.05;
  return most > 0 ? { most } : {};
}

function stop(reason: Schemas["Reason"], step: Step, what: string, summary: string): Stop {
  return new Stop(step.undoes ? "compensation_failed" : reason, step, what, summary);
}

function failure(progress: Progress, step: Step, last: Attempted | undefined): Stop {
  const summary = lastError(progress, step);
  if (last?.isRunning()) return inDoubt(progress, step, "The agent's request is still running.");
  if (progress.isInDoubt(step)) return inDoubt(progress, step, "");
  if (!refused(progress, step)) return stop("retries_exhausted", step, "kept failing", summary);
  if (step.undoes) return stop("rejected", step, "was refused", summary);
  return new DefiniteFailure("rejected", step, "was refused", summary);
}

function inDoubt(progress: Progress, step: Step, why: string): Stop {
  const outcome = progress.heldStep(step)?.attempts.at(-1)?.outcome;
  // The title says what went wrong, which stays true after a check has found the answer.
  const what =
    { timeout: "timed out", error: "ended in an error" }[outcome as string] ?? "got no clear answer";
  const more = why.startsWith(named(step)) ? "" : why;
  const summary = `${lastError(progress, step)} Nothing had shown whether it happened. ${more}`;
  return stop("unknown_outcome", step, what, summary.trim());
}

function disagreement(progress: Progress, step: Step): Stop {
  const check = progress.heldStep(step)?.checks.at(-1);
  const isWrong = ["differs", "compensated"].includes(progress.stateOf(step));
  const what = isWrong ? "was not as intended" : "could not be confirmed";
  return stop("reconciliation_failed", step, what, `${named(step)} ${what}. ${check?.detail ?? ""}`.trim());
}

function lastError(progress: Progress, step: Step): string {
  const attempts = progress.heldStep(step)?.attempts ?? [];
  const times = attempts.length === 1 ? "once" : `${attempts.length} times`;
  const ending = firstLine(attempts.at(-1) ?? {});
  return attempts.length ? `${named(step)} was tried ${times}${ending && ` and ended with ${ending}`}.` : "";
}
