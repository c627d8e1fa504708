/** What an agent declares: a transaction, and its steps with their checks and undos. */

import { demand, requireFunction, requireKnown, requireNumber } from "../arguments.ts";
import { UsageError } from "../errors.ts";
import { isObject, type Json } from "../reading/values.ts";
import type { Schemas } from "../schemas.ts";

const MOST_STEPS = 100;
const LONGEST_ID = 200;
const LONGEST_TIMEOUT = 3000;

/** The argument of an action, a check and an undo. In an undo, it describes the step being undone. */
export interface Call<Input = unknown> {
  /** What to send, with any edits that a reviewer made. */
  readonly input: Input;
  /** Pass it to the request. It aborts when the time allowed is up. */
  readonly signal: AbortSignal;
  /** What this step returned or its check found. It is redacted if Loose Ends had to supply it. */
  readonly result: Json | undefined;
  /** The id of this step's record, if it is known. */
  readonly reference: string | undefined;
  /** The `result` and the `reference` of each step so far, by its id. */
  readonly results: Readonly<Record<string, Json>>;
  readonly references: Readonly<Record<string, string>>;
  readonly transactionId: string;
  readonly step: string;
}

export type Action<Input = unknown> = (call: Call<Input> & { readonly idempotencyKey: string }) => unknown;

/** Not undefined, which a misspelt field and a missing `return` give too. Write `?? null` after `find`. */
type Finding = object | string | number | boolean | null;
type Settled = Exclude<Finding, object> | (object & { then?: never });

/** Return the record, or null if there is none. Throw if the look failed. */
export type Look<Input = unknown> = (call: Call<Input>) => Settled | PromiseLike<Finding>;

export interface Check<Input = unknown> {
  look: Look<Input>;
  /** Default: `record_read`. A `search` proves nothing, unless it is `authoritative`. */
  method?: Exclude<Schemas["CheckMethod"], "manual">;
  authoritative?: boolean;
  /** How long a write can take to become visible. */
  lagSeconds?: number;
}

export interface Undo<Input = unknown> {
  action: Action<Input>;
  name?: string;
  check?: Look<Input> | Check<Input>;
}

export interface StepOptions<Input = unknown> {
  /** What is sent, as JSON. Default: the transaction's arguments. */
  input?: Input;
  check?: Look<NoInfer<Input>> | Check<NoInfer<Input>>;
  undo?: Action<NoInfer<Input>> | Undo<NoInfer<Input>>;
  /** Names for what the write changes, such as `order:1042`. Default: the transaction's. */
  touches?: string[];
  /** Default: 60. */
  timeoutSeconds?: number;
  /** How late a write can still land. Default: 120. */
  settleSeconds?: number;
  /** How long the system honours `call.idempotencyKey`. Give it only if the action sends the key. */
  keySeconds?: number;
  /** The system answers a repeated key with the first error, as Stripe does. */
  replaysErrors?: boolean;
  commitPoint?: boolean;
  irreversible?: boolean;
  needsApproval?: boolean;
  /** The fields of `input` that a reviewer may change. The action must read them from `call.input`. */
  editable?: (keyof NoInfer<Input> & string)[];
  name?: string;
  system?: string;
  destination?: string;
  consequence?: string;
}

const STEP_OPTIONS = `input check undo touches timeoutSeconds settleSeconds keySeconds replaysErrors commitPoint
  irreversible needsApproval editable name system destination consequence`;

export interface Step extends Omit<StepOptions<Record<string, Json>>, "input" | "check" | "undo"> {
  id: string;
  name: string;
  action: Action;
  input: Json;
  timeoutSeconds: number;
  check?: Check | undefined;
  undo?: (Undo & { name: string; check: Check }) | (Omit<Undo, "check"> & { name: string }) | undefined;
  undoes?: Step;
}

export interface Expectation {
  id: string;
  expected: Json;
  observe: (call: { signal: AbortSignal }) => unknown;
  description?: string;
  step?: string;
}

/** A declaration. It runs nothing, and is made again from the same arguments to carry out a decision. */
export class Transaction<Arguments = unknown> {
  intent?: string;
  /** In whole units, such as `{ value: "1240.00", currency: "EUR" }`. */
  amount?: { value: string; currency: string };
  references?: Record<string, string>;
  title?: string;
  severity?: Schemas["Severity"];
  authority?: { grantedBy: string; scope?: string; expiresAt?: Date };
  /** Names for what the steps change, such as `order:1042`. */
  touches?: string[];
  /** The kinds of decision that a reviewer is offered. Default: all that fit. */
  remediations?: Schemas["Kind"][];
  /** Whether to undo the finished steps after a definite failure, and not hand over. */
  compensates = true;
  /** How often one call tries a step. */
  tries = 3;
  /** The longest that one call waits for a step, before it hands over. */
  waitSeconds = 180;
  /** How long after a crash between two steps the job may take to be delivered again, before a person is told. */
  silenceSeconds = 600;

  readonly #arguments: Json;
  readonly #steps: Step[] = [];
  readonly #expectations: Expectation[] = [];
  #isComplete = false;

  private constructor(given: Json) {
    this.#arguments = given;
  }

  /** Declare one write to one system. Steps run in the order declared. */
  step<Input = Arguments>(id: string, action: Action<NoInfer<Input>>, options?: StepOptions<Input>): void {
    const { input: given = this.#arguments, check, undo, ...rest } = (options ?? {}) as StepOptions;
    this.#requireNewId(id, this.#steps);
    requireKnown(options ?? {}, STEP_OPTIONS, id);
    requireFunction(action, `The action of ${id}`);
    const { timeoutSeconds = 60, name = id } = rest;
    requireNumber(timeoutSeconds, "timeoutSeconds", 0.001, LONGEST_TIMEOUT);
    requireNumber(rest.settleSeconds ?? 0, "settleSeconds");
    requireNumber(rest.keySeconds ?? 0, "keySeconds");
    for (const text of [name, rest.system, rest.destination, rest.consequence]) {
      demand(
        typeof (text ?? "") === "string",
        `The name, system, destination and consequence of ${id} are text.`,
      );
    }
    const input = asJson(given, `The input of ${id}`);
    const missing = rest.editable?.find((field) => !isObject(input) || !(field in input));
    const committing = rest.commitPoint && this.#steps.find(commits);
    demand(this.#steps.length < MOST_STEPS, `A transaction has at most ${MOST_STEPS} steps. Split this one.`);
    demand(
      !(rest.irreversible && undo),
      `${id} is irreversible and also has an undo. Remove one of the two.`,
    );
    demand(!missing, `${missing} is listed as editable, but the input of ${id} has no such field.`);
    if (committing) throw new UsageError(`${committing.id} already commits. Declare it after ${id}.`);
    const parts = { check: asCheck(check), undo: asUndo(undo, name) };
    this.#steps.push({ ...rest, ...parts, id, name, input, timeoutSeconds, action: action as Action });
  }

  /** Declare that `observe` must return `expected` at the end. Name the `step` that it is about. */
  expect(
    id: string,
    expected: Json,
    observe: Expectation["observe"],
    options: { description?: string; step?: string } = {},
  ): void {
    this.#requireNewId(id, this.#expectations);
    requireKnown(options, "description step", id);
    requireFunction(observe, `The observer of ${id}`);
    demand(
      expected != null,
      `${id} expects null, which means not observed. Expect a count or false instead.`,
    );
    const isKnown = !options.step || this.#steps.some((step) => step.id === options.step);
    demand(isKnown, `${id} is about the step ${options.step}. Declare that step first.`);
    this.#expectations.push({ ...options, id, observe, expected: asJson(expected, `The value of ${id}`) });
  }

  #requireNewId(id: string, taken: { id: string }[]): void {
    demand(!this.#isComplete, `${id} is declared too late. Declare everything before any step runs.`);
    demand(
      typeof id === "string" && id && id === id.trim() && id.length <= LONGEST_ID && !id.endsWith(":undo"),
      `An id is 1 to ${LONGEST_ID} characters, has no spaces around it and does not end in :undo.`,
    );
    demand(!taken.some((each) => each.id === id), `${id} is declared twice. Give each its own id.`);
  }

  /** @internal */
  static async declare(workflow: Workflow, given: unknown): Promise<Declared> {
    const args = asJson(given ?? {}, `The argument of ${workflow.name}`);
    const id = idFrom(workflow.idTemplate, args);
    const tx = new Transaction<never>(args);
    const settings = "intent amount references title severity authority touches remediations";
    await workflow.declare(tx, structuredClone(args) as never);
    tx.#isComplete = true;
    requireKnown(tx, `${settings} compensates tries waitSeconds silenceSeconds`, id);
    demand(tx.#steps.length, `${id} has no steps. Declare each write with tx.step(id, action).`);
    requireKnown(tx.authority ?? {}, "grantedBy scope expiresAt", "an authority");
    demand(
      (tx.authority?.expiresAt ?? new Date()).getTime?.() >= 0,
      "An authority's expiresAt is a valid Date.",
    );
    requireNumber(tx.tries, "tries", 1, 100);
    requireNumber(tx.waitSeconds, "waitSeconds", 0, 86400);
    requireNumber(tx.silenceSeconds, "silenceSeconds");
    return { id, workflow: workflow.name, args, tx, steps: tx.#steps, expectations: tx.#expectations };
  }
}

export interface Workflow {
  name: string;
  idTemplate: string;
  declare: (tx: Transaction<never>, args: never) => void | Promise<void>;
}

export interface Declared {
  id: string;
  workflow: string;
  args: Json;
  tx: Transaction<never>;
  steps: readonly Step[];
  expectations: readonly Expectation[];
}

export function commits(step: Step): boolean {
  return Boolean(step.commitPoint || step.irreversible);
}

/** Return the step that undoes this one, if it has an undo. */
export function undoOf(step: Step, id = `${step.id}:undo`): Step | undefined {
  const { undo, input, timeoutSeconds, settleSeconds, system, touches } = step;
  const shared = { ...(settleSeconds !== undefined && { settleSeconds }), ...(system && { system }) };
  return undo && { ...undo, ...shared, ...(touches && { touches }), id, input, timeoutSeconds, undoes: step };
}

function idFrom(template: string, args: Json): string {
  const id = template.replace(/\{([^{}]*)\}/g, (_, name: string) => {
    const value = isObject(args) ? args[name] : undefined;
    const isUsable = (typeof value === "string" && value.trim()) || typeof value === "number";
    demand(isUsable, `The id ${template} needs the argument ${name}, as text or a number.`);
    return String(value);
  });
  // A URL cannot hold the two that are only dots.
  demand(id.length <= LONGEST_ID && !/^\s*\.{0,2}\s*$/.test(id), `An id is 1 to ${LONGEST_ID} characters.`);
  return id.trim();
}

/** Return a copy of a value that another process can get back unchanged from JSON. */
function asJson(value: unknown, what: string): Json {
  function test(this: Record<string, unknown>, name: string, converted: unknown) {
    const item = this[name];
    const kind = typeof item === "object" && item !== null ? Object.getPrototypeOf(item) : null;
    const isPlain =
      typeof item === "object"
        ? Array.isArray(item) || kind === null || Object.getPrototypeOf(kind) === null
        : ["string", "boolean"].includes(typeof item) || Number.isFinite(item);
    const where = name ? `its field ${name}` : "it";
    const isLeftOut = item === undefined && name && !Array.isArray(this);
    demand(
      isPlain || isLeftOut,
      `${what} must be JSON, but ${where} is not. Give a date or a bigint as text.`,
    );
    return converted;
  }
  return JSON.parse(JSON.stringify(value, test));
}

function asCheck(check: Look | Check | undefined): Check | undefined {
  if (check === undefined || typeof check === "function") return check && { look: check };
  requireFunction(check?.look, "A check");
  requireKnown(check, "look method authoritative lagSeconds", "a check");
  requireNumber(check.lagSeconds ?? 0, "lagSeconds");
  const methods = ["record_read", "status_endpoint", "client_reference", "search", "self_report"];
  demand(
    methods.includes(check.method ?? "record_read"),
    `A check's method is one of: ${methods.join(", ")}.`,
  );
  return check;
}

function asUndo(given: Action | Undo | undefined, stepName: string): Step["undo"] {
  if (given === undefined) return undefined;
  const undo = typeof given === "function" ? { action: given } : given;
  requireFunction(undo?.action, "An undo");
  requireKnown(undo, "action name check", "an undo");
  const check = asCheck(undo.check);
  return { action: undo.action, name: undo.name || `Undo: ${stepName}`, ...(check && { check }) };
}
