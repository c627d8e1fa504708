/** Build the API's bodies from a declaration. */

import { type Json, referenceIn } from "../reading/values.ts";
import type { Schemas } from "../schemas.ts";
import type { Declared, Step } from "./declaration.ts";

const LONGEST_RESPONSE = 100_000;

/** The field of `resume` that holds a transaction's arguments. */
export const ARGUMENTS = "loose_ends_arguments";

/** Why the guard stopped, in the words of a handoff. */
export class Stop extends Error {
  readonly reason: Schemas["Reason"];
  readonly step: Step;
  readonly title: string;

  constructor(reason: Schemas["Reason"], step: Step, what: string, summary: string) {
    super(summary);
    this.reason = reason;
    this.step = step;
    this.title = `${named(step)} ${what}`;
  }
}

/** The step certainly did not happen and will not, so the earlier steps can be undone. */
export class DefiniteFailure extends Stop {}

export function named(step: Step): string {
  return `“${step.name}”`;
}

/** Leave out what is undefined, which the API's types do not allow. */
export function given<T extends object>(fields: T) {
  const entries = Object.entries(fields).filter(([, value]) => value !== undefined);
  return Object.fromEntries(entries) as { [Name in keyof T]?: Exclude<T[Name], undefined> };
}

export function stepBody(step: Step): Schemas["PostedStep"] {
  return {
    id: step.id,
    name: step.name,
    ...given({
      system: step.system,
      input: step.undoes ? undefined : step.input,
      editable: step.editable,
      compensation: step.undo?.name,
      undoes: step.undoes?.id,
      irreversible: step.irreversible,
      commit_point: step.commitPoint,
      settle_seconds: step.settleSeconds,
    }),
  };
}

function transactionBody({ id, workflow, tx, steps, expectations }: Declared) {
  const { intent, amount, references, authority } = tx;
  return {
    id,
    workflow,
    ...given({ intent, amount, references }),
    authority: given({
      granted_by: authority?.grantedBy,
      scope: authority?.scope,
      expires_at: authority?.expiresAt?.toISOString(),
    }),
    steps: steps.map(stepBody),
    expectations: expectations.map(({ observe: _, ...facts }) => facts),
  };
}

/** Return all that Loose Ends needs to open a case by itself, and for another process to act on it. */
export function recording(declared: Declared): Schemas["Recording"] {
  const { tx, steps, args } = declared;
  const kinds = ["verify", "retry", "confirm", "approve", "reject", "skip", "compensate", "abort"] as const;
  return {
    ...transactionBody(declared),
    ...given({ title: tx.title, severity: tx.severity }),
    remediations: offered(declared, kinds),
    paused_actions: pausedFrom(steps, (step) => step.needsApproval),
    resume: { [ARGUMENTS]: args },
  };
}

/** `untried` has the steps that have no attempt. */
export function handoff(declared: Declared, stop: Stop, key: string, untried: Step[]): Schemas["Handoff"] {
  const { id, tx, args } = declared;
  const kinds: Partial<Record<Schemas["Reason"], Schemas["Kind"][]>> = {
    approval_required: ["verify", "approve", "reject", "compensate"],
    compensation_failed: ["verify", "compensate", "abort"],
  };
  const usual = ["verify", "retry", "confirm", "skip", "compensate", "abort"] as const;
  const waits = (step: Step) =>
    step.needsApproval || step.irreversible || step.destination || step.consequence;
  return {
    key,
    title: tx.title || `${id}: ${stop.title}`,
    summary: stop.message,
    reason: stop.reason,
    ...given({ severity: tx.severity }),
    failed_step: stop.step.id,
    remediations: offered(declared, kinds[stop.reason] ?? usual),
    transaction: {
      ...transactionBody(declared),
      steps: [...declared.steps, ...(stop.step.undoes ? [stop.step] : [])].map(stepBody),
    },
    paused_actions: stop.reason === "compensation_failed" ? [] : pausedFrom(untried, waits),
    resume: { [ARGUMENTS]: args },
  };
}

function offered({ tx, steps }: Declared, fitting: readonly Schemas["Kind"][]): Schemas["Kind"][] {
  return (
    tx.remediations ?? fitting.filter((kind) => kind !== "compensate" || steps.some((step) => step.undo))
  );
}

/** Return the first step that waits for a person, and all after it, as paused actions. */
function pausedFrom(steps: readonly Step[], waits: (step: Step) => unknown): Schemas["PostedPausedAction"][] {
  const first = steps.findIndex(waits);
  return (first < 0 ? [] : steps.slice(first)).map((step) => {
    const { id, name, input, irreversible, editable, destination, consequence } = step;
    const optional = given({ irreversible, editable, destination, consequence });
    return { id, name, input, ...optional, needs_approval: Boolean(step.needsApproval) };
  });
}

/** Cut down a response that could make its report too large to be accepted. */
export function shortened(response: Json | undefined): Json {
  const { length } = JSON.stringify(response ?? null);
  if (length <= LONGEST_RESPONSE) return response ?? null;
  return { ...given({ id: referenceIn(response) }), "[left out]": `An answer of ${length} characters.` };
}
