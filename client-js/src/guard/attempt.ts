/** Use one permit: call the action once, and report how it ended. No other module calls an action. */

import { backoff, Stopwatch, sleep, within } from "../clock.ts";
import { Unreachable } from "../errors.ts";
import { type Ending, fromReturned, fromThrown, inDoubt, seemsHarmless } from "../reading/failures.ts";
import type { Schemas } from "../schemas.ts";
import type { Step } from "./declaration.ts";
import { given, shortened } from "./messages.ts";
import type { Progress } from "./progress.ts";

const LONGEST_ERROR = 4000;
// An attempt's id tells other processes that a retry would be refused too, and of which request that is known.
const WRITE_REFUSED = "write-refused";
const READ_REFUSED = "read-refused";

export interface Permit {
  form: Schemas["PermitForm"];
  /** Started before the permit was asked for, so the time that its answer took counts as used. */
  asked: Stopwatch;
}

export interface Attempted {
  ending: Ending;
  /** Its check has just run. */
  wasChecked?: boolean;
  /** The action ignores its signal, and may still write. */
  isRunning: () => boolean;
}

export async function attempt(progress: Progress, step: Step, permit: Permit): Promise<Attempted> {
  // Keep some time back for the report, or the permit would run out and bring in a person.
  const left = secondsLeft(permit);
  const seconds = Math.min(step.timeoutSeconds, left - Math.min(left / 2, 1));
  if (seconds <= 0) return decline(progress, permit, "The time allowed for it had passed.");
  let running: Promise<Ending> | undefined;
  let isRunning = true;
  const act = async (signal: AbortSignal) => {
    const call = { ...progress.call(step, signal), idempotencyKey: permit.form.idempotency_key };
    // Preparing the call takes time too.
    if (secondsLeft(permit) <= 0)
      return { outcome: "not_sent", error: "The time allowed had passed." } as const;
    return fromReturned(await step.action(call));
  };
  const ended = await within(seconds, (signal) => {
    running = act(signal)
      .catch(fromThrown)
      .finally(() => {
        isRunning = false;
      });
    return running;
  }).catch(fromThrown);
  const at = progress.transport.clock.stamp();
  if (isRunning) void running?.then((late) => reportLate(progress, permit, late)).catch(() => {});
  if (ended.outcome === "succeeded") progress.remember(step, ended.response ?? null);
  if (ended.wasRetried) {
    const error = "The HTTP library sent this again by itself.";
    await report(progress, permit, { outcome: "unknown", error }, { at });
  }
  const { ending, checks } = await testRefusal(progress, step, permit, ended);
  await report(progress, permit, ending, { at, checks });
  return { ending, wasChecked: checks.length > 0, isRunning: () => isRunning };
}

/** Give a permit back without using it. */
export async function decline(progress: Progress, permit: Permit, error: string): Promise<Attempted> {
  const ending: Ending = { outcome: "not_sent", error };
  await report(progress, permit, ending);
  return { ending, isRunning: () => false };
}

/** Ask about a step that cannot run now, and return the code of the refusal. */
export async function askOnly(progress: Progress, step: Step): Promise<string | undefined> {
  const asked = new Stopwatch();
  const form = await progress.ask(step, { toWrite: false });
  if ("code" in form) return form.code;
  await decline(progress, { form, asked }, "The agent was only asking how this stands.");
  return undefined;
}

/** Return what the last attempt, in whichever process, was refused for good: its write, or a read after it. */
export function refused(progress: Progress, step: Step): "write" | "read" | undefined {
  const id = progress.heldStep(step)?.attempts.at(-1)?.id;
  return id?.endsWith(WRITE_REFUSED) ? "write" : id?.endsWith(READ_REFUSED) ? "read" : undefined;
}

function secondsLeft({ form, asked }: Permit): number {
  return form.seconds - asked.most / 1000;
}

/**
 * Check before believing that a failure wrote nothing. An error describes only an action's last request, and
 * some systems keep what they refuse. The permit is still out meanwhile, so a crash leaves the step in doubt.
 */
async function testRefusal(progress: Progress, step: Step, permit: Permit, ending: Ending) {
  const check = progress.checkOf(step);
  if (!seemsHarmless(ending) || !check)
    return { ending: ending.needsCheck ? inDoubt(ending) : ending, checks: [] };
  const checks: Schemas["PostedCheck"][] = [];
  const lag = check.lagSeconds ?? 0;
  // Look twice, so that one dropped request does not escalate a declined card.
  for (const pause of [lag, 0.5]) {
    const seconds = Math.min(secondsLeft(permit) - pause - 1, step.timeoutSeconds);
    if (seconds <= 0) break;
    await sleep(pause);
    const looked = await progress.look(step, seconds);
    checks.push(...(looked?.checks ?? []));
    if (looked?.found.result !== "inconclusive") return { ending, checks };
  }
  const error = `${ending.error}\nNo check could show that this did not happen.`;
  return { ending: { ...inDoubt(ending), error }, checks };
}

export function firstLine({ error }: { error?: string | null }): string {
  return (error ?? "").split("\n", 1).join("").slice(0, 500).replace(/\.$/, "");
}

/** A success after the timeout is a sign of a write, whatever has been concluded since. */
async function reportLate(progress: Progress, permit: Permit, late: Ending): Promise<void> {
  if (late.outcome === "succeeded") await report(progress, permit, late, { id: `${permit.form.id}:late` });
}

async function report(
  progress: Progress,
  permit: Permit,
  ending: Ending,
  more: Pick<Schemas["PermitResult"], "id" | "at" | "checks"> = {},
): Promise<void> {
  progress.hasAttempted = true;
  const refusal = ending.followsWrite ? READ_REFUSED : WRITE_REFUSED;
  const body = {
    id: `${permit.form.id}:${ending.isFinal ? refusal : ending.outcome}`,
    at: more.at ?? progress.transport.clock.stamp(),
    outcome: ending.outcome,
    response: shortened(ending.response),
    ...given({ status_code: ending.status, error: ending.error?.slice(0, LONGEST_ERROR) }),
    ...more,
  };
  // Only this process knows the result, so outlast a restart of the server.
  const giveUpAt = Math.max(secondsLeft(permit) - progress.declared.tx.waitSeconds, 0);
  for (let tries = 1; ; tries++) {
    try {
      await progress.transport.request("post", "/permits/{permit_id}/result", { id: permit.form.id, body });
      return;
    } catch (error) {
      const pause = backoff(tries);
      if (!(error instanceof Unreachable) || secondsLeft(permit) - pause <= giveUpAt) throw error;
      await sleep(pause);
    }
  }
}
