/** Start a remediation, run it at most once, and report its result. */

import { within } from "./clock.ts";
import { Refused, Unreachable, UsageError } from "./errors.ts";
import { Transaction, type Workflow } from "./guard/declaration.ts";
import { run } from "./guard/forward.ts";
import { ARGUMENTS } from "./guard/messages.ts";
import { Progress } from "./guard/progress.ts";
import { carryOut, goesOn } from "./guard/remediation.ts";
import { at, describe } from "./reading/values.ts";
import type { Schemas } from "./schemas.ts";
import type { Transport } from "./transport.ts";

type Instruction = Schemas["Instruction"];
type Result = Schemas["Result"];

/** Carries out the decisions on what `escalate` handed over. It must write nothing once `signal` aborts. */
export type Handler = (
  instruction: Instruction,
  call: { signal: AbortSignal },
) => Promise<Result | Result["outcome"]> | Result | Result["outcome"];

export class Decisions {
  readonly workflows = new Map<string, Workflow>();
  handler: Handler | undefined;
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Return the ids of the pending remediations, oldest first. */
  async pending(): Promise<string[]> {
    const ids: string[] = [];
    for (let cursor: string | null = ""; cursor !== null; ) {
      const query: Record<string, string> = cursor ? { cursor } : {};
      const page = await this.#transport.request("get", "/remediations", { query });
      ids.push(...page.items.map(({ id }) => id));
      cursor = page.next;
    }
    return ids.reverse();
  }

  /** Return whether this process started it. If it throws before starting, the decision stays pending. */
  async carryOut(id: string): Promise<boolean> {
    const transport = this.#transport;
    const asked = await transport.request("get", "/remediations/{remediation_id}", { id });
    if (asked.state !== "pending") return false;
    const { transaction } = await transport.request("get", "/escalations/{escalation_id}", {
      id: asked.escalation_id,
    });
    const workflow = this.workflows.get(transaction.workflow ?? "");
    if (!workflow && !this.handler) {
      const body = { reason: "no_code" } as const;
      await transport.request("post", "/remediations/{remediation_id}/cannot-start", { id, body });
      const lacking = transaction.workflow ? `the transaction ${transaction.workflow}` : "onRemediation";
      throw new UsageError(
        `Left the decision on ${asked.key} for another process: this one lacks ${lacking}.`,
      );
    }
    const runner = crypto.randomUUID();
    let instruction: Instruction;
    try {
      instruction = await transport.request("post", "/remediations/{remediation_id}/start", {
        id,
        body: { runner },
      });
    } catch (error) {
      if (error instanceof Refused && error.status === 409) return false;
      throw error;
    }
    await (workflow ? this.#guard(instruction, workflow, runner) : this.#handle(instruction));
    return true;
  }

  async #guard(instruction: Instruction, workflow: Workflow, runner: string): Promise<void> {
    let progress: Progress | undefined;
    let result: Result;
    try {
      const args = at(instruction.resume, ARGUMENTS);
      if (args === undefined)
        throw new Error("The agent's arguments for this transaction are not on record.");
      const declared = await Transaction.declare(workflow, args);
      if (declared.id !== instruction.transaction_id) {
        throw new Error(`The agent's code now calls this transaction ${declared.id}.`);
      }
      progress = new Progress(this.#transport, declared, runner);
      result = await carryOut(progress, instruction);
    } catch (error) {
      const why = error instanceof Error && error.name === "Error" ? error.message : describe(error);
      // After an attempt, the permits show what ran.
      result = progress?.hasAttempted
        ? { outcome: "failed", detail: why }
        : this.#nothingRan(instruction, why);
      if (error instanceof Unreachable && progress?.hasAttempted) result.outcome = "unknown";
    }
    const { escalation_state } = await this.#report(instruction, result);
    if (progress && goesOn(instruction) && result.outcome === "succeeded" && escalation_state === "closed") {
      // Run any steps that the decision did not know of, and report the ending.
      progress.remediation = undefined;
      await run(progress);
    }
  }

  async #handle(instruction: Instruction): Promise<void> {
    const seconds = (Date.parse(instruction.act_before ?? "") - this.#transport.clock.latest()) / 1000;
    let result: Result;
    if (at(instruction.resume, ARGUMENTS) !== undefined) {
      result = this.#nothingRan(
        instruction,
        "The process that took this decision lacks the transaction's code.",
      );
    } else if (!(seconds > 0)) {
      result = this.#nothingRan(instruction, "The time allowed for acting had passed.");
    } else {
      result = await within(seconds, (signal) => this.handler?.(instruction, { signal }))
        .then(asResult)
        .catch((error) => ({ outcome: "unknown", detail: describe(error) }));
    }
    await this.#report(instruction, result);
  }

  /** Without an attempt from this run, Loose Ends would have to assume that any listed step may have run. */
  #nothingRan({ id, run }: Instruction, why: string): Result {
    const at = this.#transport.clock.stamp();
    const attempts = [{ id: `${id}:not_sent`, at, outcome: "not_sent", error: why } as const];
    return {
      outcome: "failed",
      detail: why,
      steps: run.slice(0, 1).map(({ step }) => ({ id: step, attempts })),
    };
  }

  #report({ id }: Instruction, body: Result) {
    return this.#transport.request("post", "/remediations/{remediation_id}/result", { id, body });
  }
}

function asResult(returned: Result | Result["outcome"] | undefined): Result {
  const result = typeof returned === "string" ? { outcome: returned } : returned;
  if (result && ["succeeded", "failed", "unknown"].includes(result.outcome)) return result;
  throw new UsageError('Return "succeeded", "failed" or "unknown", or an object with that `outcome`.');
}
