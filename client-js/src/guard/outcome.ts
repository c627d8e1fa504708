import type { Json } from "../reading/values.ts";
import type { Schemas } from "../schemas.ts";
import { firstLine } from "./attempt.ts";
import { named } from "./messages.ts";
import type { Progress } from "./progress.ts";

type Escalation = Schemas["EscalationForm"];

/** How a transaction stands. Only `completed` means that it happened. */
export type Outcome = {
  /** A text for the agent's user. */
  account: string;
  /** Each step's result and the id of its record, as far as they are known. */
  results: Record<string, Json>;
  references: Record<string, string>;
} & (
  | { status: "completed" | "compensated"; escalation: Escalation | undefined }
  | { status: "escalated" | "closed"; escalation: Escalation }
);

export async function outcome(progress: Progress): Promise<Outcome> {
  const { held, results, references, transport, tried } = progress;
  const id = (progress.openEscalation ?? held?.escalations[0])?.id;
  const escalation = id ? await transport.request("get", "/escalations/{escalation_id}", { id }) : undefined;
  const status = escalation && statusOf(escalation, progress.hasEnded);
  if (status) return { status, account: escalation.account, escalation, results, references };
  if (held?.status === "completed") {
    const account = `Done: ${tried
      .filter((step) => progress.isDone(step))
      .map(named)
      .join(", ")}.`;
    return { status: "completed", account, escalation, results, references };
  }
  const undone = tried.filter((step) => held?.steps.some((each) => each.undoes === step.id));
  const refused = tried.slice(-1).map((step) => {
    const why = firstLine(
      progress.heldStep(step)?.attempts.findLast((each) => each.outcome === "rejected") ?? {},
    );
    return `${named(step)} was refused${why && ` (${why})`}. `;
  });
  const account = `${refused}${undone.length ? `Undone: ${undone.map(named).join(", ")}.` : "Nothing was changed."}`;
  return { status: "compensated", account, escalation, results, references };
}

/** Return undefined if the transaction went on after the escalation, to an ending of its own. */
function statusOf({ state, outcome }: Escalation, hasEnded: boolean): Outcome["status"] | undefined {
  if (state !== "closed") return "escalated";
  if (outcome === "compensated" || outcome === "compensation_reported") return "compensated";
  const wentOn = ["verified", "reported", "resumed", "withdrawn", "superseded"].includes(outcome ?? "");
  return hasEnded && wentOn ? undefined : "closed";
}
