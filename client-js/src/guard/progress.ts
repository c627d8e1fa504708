/** One execution of a transaction. Loose Ends holds its state and judges it; this keeps the last answer. */

import { within } from "../clock.ts";
import { Refused, UsageError } from "../errors.ts";
import { asFound, Found, undoFound } from "../reading/findings.ts";
import { describe, isObject, type Json, plain, referenceIn } from "../reading/values.ts";
import type { Schemas } from "../schemas.ts";
import type { Transport } from "../transport.ts";
import type { Call, Check, Declared, Step } from "./declaration.ts";
import { given, shortened, stepBody } from "./messages.ts";

const LONGEST_TEXT = 4000;
const LONGEST_PERMIT = 3600;
const SECONDS_TO_REPORT = 5;

type Refusal = Schemas["PermitRefusal"] & { retryAfter: number | undefined };

/** What a check found, and its record for Loose Ends if it should be stored. */
export interface Looked {
  found: Found;
  checks: Schemas["PostedCheck"][];
}

export class Progress {
  readonly transport: Transport;
  readonly declared: Declared;
  readonly runner: string;
  /** The started remediation that this execution carries out. */
  remediation: { id: string; actBefore: number } | undefined;
  /** The transaction as Loose Ends last showed it. */
  held: Schemas["RecordedForm"] | undefined;
  readonly results: Record<string, Json> = {};
  readonly references: Record<string, string> = {};
  readonly edits = new Map<string, Record<string, unknown>>();
  /** The steps that this execution has seen to be done. */
  readonly finished = new Set<string>();
  hasAttempted = false;

  constructor(transport: Transport, declared: Declared, runner: string = crypto.randomUUID()) {
    this.transport = transport;
    this.declared = declared;
    this.runner = runner;
  }

  heldStep(step: Step): Schemas["StepForm"] | undefined {
    return this.held?.steps.find((each) => each.id === step.id);
  }

  stateOf(step: Step): Schemas["StepState"] {
    return this.heldStep(step)?.state ?? "prepared";
  }

  isDone(step: Step): boolean {
    return ["confirmed", "accepted"].includes(this.stateOf(step));
  }

  isInDoubt(step: Step): boolean {
    return ["submitted", "unresolved"].includes(this.stateOf(step));
  }

  wasTried(step: Step): boolean {
    return this.stateOf(step) !== "prepared" || Boolean(this.heldStep(step)?.attempts.length);
  }

  get tried(): Step[] {
    return this.declared.steps.filter((step) => this.wasTried(step));
  }

  get hasEnded(): boolean {
    return this.held?.status === "completed" || this.held?.status === "abandoned";
  }

  get hasEscalated(): boolean {
    return Boolean(this.held?.escalations.length);
  }

  get openEscalation(): Schemas["EscalationInBrief"] | undefined {
    return this.held?.escalations.find((each) => each.state !== "closed");
  }

  async refresh(): Promise<void> {
    const { id } = this.declared;
    try {
      this.#hold(await this.transport.request("get", "/transactions/{transaction_id}", { id }));
    } catch (error) {
      if (!(error instanceof Refused && error.code === "not_found")) throw error;
      this.held = undefined;
    }
  }

  async record(body: Schemas["Recording"]): Promise<void> {
    const { id } = this.declared;
    this.#hold(await this.transport.request("put", "/transactions/{transaction_id}", { id, body }));
  }

  #hold(held: Schemas["RecordedForm"]): void {
    const { id, workflow } = this.declared;
    if (held.workflow && held.workflow !== workflow) {
      throw new UsageError(`${id} is the id of a transaction of ${held.workflow}. Give ${workflow} its own.`);
    }
    this.held = held;
    for (const step of held.steps) {
      // A check counts only if it is dated after what others have reported.
      const reported = [...step.attempts.filter((each) => !each.gained), ...step.checks];
      for (const each of reported) this.transport.clock.hasPassed(Date.parse(each.counted_at));
      const reference = step.checks.findLast((each) => each.reference && !each.withdrawn)?.reference;
      if (reference) this.references[step.id] ??= reference;
    }
  }

  /** Ask for a permit. With `toWrite` false, only the refusal is wanted. */
  async ask(step: Step, { toWrite = true } = {}): Promise<Schemas["PermitForm"] | Refusal> {
    const { id, workflow, tx } = this.declared;
    const { clock } = this.transport;
    const after = (seconds: number) => new Date(clock.now() + seconds * 1000).toISOString();
    const seconds = Math.min(step.timeoutSeconds + this.secondsAfterAction(step), LONGEST_PERMIT);
    const body: Schemas["PermitRequest"] = {
      transaction: { id, workflow, due_at: after(seconds + tx.waitSeconds + tx.silenceSeconds) },
      step: {
        ...stepBody({ ...step, input: this.#inputOf(step) }),
        idempotency: given({
          expires_at: step.keySeconds ? after(step.keySeconds) : undefined,
          replays_errors: step.replaysErrors,
        }),
      },
      runner: this.runner,
      seconds,
      ...(toWrite && given({ touches: step.touches ?? tx.touches, remediation: this.remediation?.id })),
    };
    try {
      const permit = await this.transport.request("post", "/permits", { body });
      clock.hasPassed(Date.parse(permit.act_before) - permit.seconds * 1000);
      return permit;
    } catch (error) {
      if (!(error instanceof Refused && error.status === 409)) throw error;
      const refusal = { ...(error.problem as Schemas["PermitRefusal"]), retryAfter: error.retryAfter };
      if (refusal.response != null) this.results[step.id] ??= refusal.response as Json;
      if (refusal.reference) this.references[step.id] ??= refusal.reference;
      if (refusal.code !== "input_differs") return refusal;
      if (this.edits.has(step.id) || Object.keys(refusal.edits ?? {}).length === 0) {
        throw new UsageError(`${id} was begun with other arguments. ${refusal.detail}`, { cause: error });
      }
      this.edits.set(step.id, refusal.edits ?? {});
      return this.ask(step, { toWrite });
    }
  }

  /** Return how much of a permit is kept back, to check a refusal and to report. */
  secondsAfterAction(step: Step): number {
    const check = this.checkOf(step);
    const toCheck = check ? Math.min(step.timeoutSeconds, 15) + (check.lagSeconds ?? 0) : 0;
    return toCheck + SECONDS_TO_REPORT;
  }

  checkOf(step: Step): Check | undefined {
    return step.check ?? step.undoes?.check;
  }

  /** Whether waiting and looking again could settle anything. */
  canDecide(step: Step): boolean {
    const check = this.checkOf(step);
    return Boolean(
      check && check.method !== "self_report" && (check.authoritative ?? check.method !== "search"),
    );
  }

  /** Run the step's check, if it has one. An undo with none of its own uses its step's. */
  async look(step: Step, seconds = step.timeoutSeconds): Promise<Looked | undefined> {
    const check = this.checkOf(step);
    if (!check) return undefined;
    const subject = step.check ? step : (step.undoes ?? step);
    const { method = "record_read", lagSeconds } = check;
    // Date the check by its start, because a slow answer may describe any moment since.
    const at = this.transport.clock.stamp();
    let found = await within(seconds, (signal) => check.look(this.call(subject, signal)))
      .then((answer) => asFound(answer, { isSearch: method === "search" }))
      .catch((error) => new Found("inconclusive", { detail: describe(error) }));
    let stored = found;
    if (subject !== step) {
      const wasSeen = Boolean(this.heldStep(subject)?.checks.some((each) => each.result === "present"));
      stored = undoFound(found, { wasSeen });
      const isUnchanged = stored.result === "inconclusive" && ["present", "absent"].includes(found.result);
      found = isUnchanged ? new Found("absent") : stored;
    } else if (
      found.result === "absent" &&
      this.held?.steps.some((s) => s.undoes === step.id && s.attempts.length)
    ) {
      // Our own undo removed the record. If stored, that would look like someone else's change.
      return { found, checks: [] };
    }
    if (stored.record !== null && stored.result !== "absent" && !stored.duplicate) {
      this.results[step.id] ??= stored.record;
    }
    if (stored.reference) this.references[step.id] = stored.reference;
    const { result, duplicate, reference } = stored;
    const detail = stored.detail?.slice(0, LONGEST_TEXT);
    const authoritative = found.tentative ? false : check.authoritative;
    const more = given({ authoritative, lag_seconds: lagSeconds, reference, detail });
    return { found, checks: [{ id: crypto.randomUUID(), at, method, result, duplicate, ...more }] };
  }

  /** Run the step's check, and learn what Loose Ends makes of it. */
  async check(step: Step): Promise<Found | undefined> {
    const looked = await this.look(step);
    await (looked ? this.record({ steps: [{ ...stepBody(step), checks: looked.checks }] }) : this.refresh());
    return looked?.found;
  }

  /** Observe each expectation, and describe those that could not be read. */
  async observe() {
    const expectations: Schemas["PostedExpectation"][] = [];
    const problems: string[] = [];
    for (const { id, observe, description = id } of this.declared.expectations) {
      const observed_at = this.transport.clock.stamp();
      try {
        const observed = shortened(plain(await within(60, (signal) => observe({ signal }))));
        expectations.push({ id, observed, observed_at });
      } catch (error) {
        problems.push(`“${description}” could not be read: ${describe(error).slice(0, LONGEST_TEXT)}`);
      }
    }
    return { expectations, problems };
  }

  remember(step: Step, response: Json): void {
    this.results[step.id] = response;
    const reference = referenceIn(response);
    if (reference) this.references[step.id] = reference;
  }

  call(step: Step, signal: AbortSignal): Call {
    const subject = step.undoes ?? step;
    // Pass copies, so that a function which changes its argument changes nothing else.
    const results = structuredClone(this.results);
    return {
      input: structuredClone(this.#inputOf(subject)),
      signal,
      result: results[subject.id],
      reference: this.references[subject.id],
      results,
      references: { ...this.references },
      transactionId: this.declared.id,
      step: step.id,
    };
  }

  #inputOf({ id, input }: Step): Json {
    return isObject(input) ? ({ ...input, ...this.edits.get(id) } as Json) : input;
  }
}
