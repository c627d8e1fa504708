/** Carry out a person's decision with the transaction's own functions. Each listed step is tried once. */

import type { Schemas } from "../schemas.ts";
import { type Step, undoOf } from "./declaration.ts";
import { recall } from "./forward.ts";
import { named } from "./messages.ts";
import type { Progress } from "./progress.ts";
import { confirm, drive } from "./steps.ts";

type Instruction = Schemas["Instruction"];

export function goesOn({ kind }: Instruction): boolean {
  return ["retry", "confirm", "approve", "skip"].includes(kind);
}

/** Return the result of a success. On a failure, this throws an error whose message is for the reviewer. */
export async function carryOut(progress: Progress, instruction: Instruction): Promise<Schemas["Result"]> {
  if (instruction.kind !== "verify" && !goesOn(instruction) && instruction.run.length === 0) {
    return { outcome: "succeeded" };
  }
  await progress.refresh();
  await recall(progress);
  if (instruction.kind === "verify") return verify(progress);
  const toRun = instruction.run.map((item) => listedStep(progress, item));
  progress.remediation = { id: instruction.id, actBefore: Date.parse(instruction.act_before ?? "") };
  for (const step of goesOn(instruction) ? progress.declared.steps : []) {
    const isLive = instruction.steps.some(({ id, live }) => id === step.id && live);
    // The decision relies on the steps that are done, and the later ones need their records.
    if (isLive && !toRun.includes(step)) await confirm(progress, step, await progress.check(step));
  }
  for (const step of toRun) {
    if (step.undoes && !progress.wasTried(step)) await progress.check(step.undoes);
    if (step.undoes && progress.stateOf(step.undoes) === "compensated") {
      throw new Error(`${named(step)} was not run: a new check found ${named(step.undoes)} undone.`);
    }
    await drive(progress, step);
  }
  if (!goesOn(instruction)) return { outcome: "succeeded" };
  const { expectations, problems } = await progress.observe();
  return { outcome: "succeeded", detail: problems.join(" "), expectations };
}

function listedStep(progress: Progress, { step: id, undoes, edits }: Schemas["StepToRun"]): Step {
  const declared = progress.declared.steps.find((each) => each.id === (undoes ?? id));
  const step = declared && undoes ? undoOf(declared, id) : declared;
  if (!step) throw new Error(`The agent's code no longer declares the step ${id}.`);
  if (Object.keys(edits).length) progress.edits.set(id, edits);
  return step;
}

async function verify(progress: Progress): Promise<Schemas["Result"]> {
  const steps: Schemas["PostedStep"][] = [];
  for (const held of progress.held?.steps ?? []) {
    const declared = progress.declared.steps.find(({ id }) => id === (held.undoes ?? held.id));
    const step = declared && held.undoes ? undoOf(declared, held.id) : declared;
    const looked = step && progress.wasTried(step) ? await progress.look(step) : undefined;
    if (looked) steps.push({ id: held.id, checks: looked.checks });
  }
  const { expectations, problems } = await progress.observe();
  return { outcome: "succeeded", detail: problems.join(" "), steps, expectations };
}
