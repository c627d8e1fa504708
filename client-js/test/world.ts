/** A real Loose Ends, which pytest starts, a reviewer on it, and a shop whose ledger is the judge. */

import assert from "node:assert/strict";
import { LooseEnds, type Options, type Schemas, type StepOptions, type Transaction } from "loose-ends-client";

export const url = process.env.LOOSE_ENDS_URL ?? assert.fail("Run these with pytest, in tests/typescript.");

export type Order = { order: string; cents: number };
type Escalated = { escalation: Schemas["EscalationForm"] | undefined };

/** What a write does when it is next called. Without a script, it writes and answers. */
export type Fault = (write: () => object) => unknown;

export const losesAnswer: Fault = (write) => {
  write();
  throw new Error("The connection broke");
};
export const losesRequest: Fault = () => Promise.reject(new Error("The connection broke"));
export const answers =
  (status: number, headers = {}): Fault =>
  () =>
    Response.json({ error: "No" }, { status, headers });

export class Shop {
  readonly order = crypto.randomUUID();
  readonly id = `order-${this.order}`;
  readonly ledger: string[] = [];
  readonly faults: Record<string, Fault[]> = {};
  readonly errors: unknown[] = [];
  readonly steps: Record<string, StepOptions<Order>> = { reserve: {}, charge: {}, receipt: {} };
  prepare: (tx: Transaction<Order>) => void = () => {};

  write(name: string, detail = "") {
    const write = () => {
      this.ledger.push(`${name}${detail}`);
      return { id: `${name}_${this.ledger.length}` };
    };
    return (this.faults[name]?.shift() ?? ((work) => work()))(write);
  }

  find(name: string) {
    return this.ledger.flatMap((line, index) =>
      line.startsWith(name) ? [{ id: `${name}_${index + 1}` }] : [],
    );
  }

  /** Return a client that has seen nothing, as a new process would. */
  replica(options: Options = {}) {
    const looseEnds = new LooseEnds({ onError: (error) => this.errors.push(error), ...options });
    const checkout = looseEnds.transaction(this.order, "order-{order}", (tx: Transaction<Order>) => {
      tx.waitSeconds = 0;
      tx.step("reserve", () => this.write("reserve"), {
        check: () => (this.find("release").length ? null : this.find("reserve")),
        undo: (call) => this.write("release", ` ${call.reference}`),
        settleSeconds: 0,
        ...this.steps.reserve,
      });
      tx.step("charge", (call) => this.write("charge", ` ${call.input.cents}`), {
        check: () => this.find("charge"),
        undo: {
          action: (call) => this.write("refund", ` ${call.reference}`),
          check: () => this.find("refund"),
        },
        settleSeconds: 0,
        ...this.steps.charge,
      });
      tx.step("receipt", (call) => this.write("receipt", ` ${call.references.charge}`), {
        irreversible: true,
        ...this.steps.receipt,
      });
      this.prepare(tx);
    });
    return { looseEnds, checkout: (cents = 500) => checkout({ order: this.order, cents }) };
  }

  checkout(options: Options = {}) {
    return this.replica(options).checkout();
  }

  waits(seconds = 60) {
    this.prepare = (tx) => {
      tx.waitSeconds = seconds;
    };
  }

  /** Decide, have a new replica poll, and return the escalation as it then stands. */
  async decide(outcome: Escalated, kind: string, more = {}) {
    const { id } = await decide(outcome, kind, more);
    assert.equal(await this.replica({ fetch: showingOnly(id) }).looseEnds.poll(), 1);
    assert.deepEqual(this.errors, []);
    return read(outcome);
  }
}

export const COMPLETE = ["reserve", "charge 500", "receipt charge_2"];

/** The tests share one agent, so each hides the others' decisions from its polls. */
export function showingOnly(id: string): typeof fetch {
  return async (address, init) => {
    const response = await fetch(address, init);
    if (!String(address).includes("/remediations?")) return response;
    const page: Schemas["RemediationPage"] = await response.json();
    return Response.json({ ...page, items: page.items.filter((each) => each.id === id) });
  };
}

/** A connection that breaks for good at the first request that `isFatal`, as a killed process's would. */
export function dyingAt(isFatal: (address: string, body: string) => boolean): typeof fetch {
  let isDead = false;
  return async (address, init) => {
    isDead ||= isFatal(String(address), String(init?.body));
    return isDead
      ? new Response(null, { status: 503, headers: { "Retry-After": "60" } })
      : fetch(address, init);
  };
}

export async function asReviewer(path: string, body?: object) {
  const response = await fetch(`${url}/api/v1${path}`, {
    headers: { Authorization: `Bearer ${process.env.REVIEWER_TOKEN}` },
    ...(body && { method: "POST", body: JSON.stringify(body) }),
  });
  const answer = await response.json();
  assert.ok(response.ok, JSON.stringify(answer));
  return answer;
}

export function read({ escalation }: Escalated): Promise<Schemas["EscalationForm"]> {
  return asReviewer(`/escalations/${escalation?.id}`);
}

export async function decide(
  outcome: Escalated,
  kind: string,
  more = {},
): Promise<Schemas["RemediationForm"]> {
  const { id, revision } = await read(outcome);
  return asReviewer(`/escalations/${id}/remediations`, { kind, revision, reason: "Looked at it", ...more });
}

export function findByHand({ escalation }: Escalated, step: string, result: string, reference?: string) {
  const check = {
    at: new Date().toISOString(),
    method: "manual",
    result,
    reference,
    detail: "The dashboard",
  };
  return asReviewer(`/escalations/${escalation?.id}/evidence`, { steps: [{ id: step, checks: [check] }] });
}

export async function until<T>(look: () => Promise<T | undefined | false>): Promise<T> {
  for (;;) {
    const found = await look();
    if (found) return found;
    await new Promise((resolve) => setTimeout(resolve, 300));
  }
}

/** Wait for the escalation that Loose Ends opens by itself. */
export async function opened(shop: Shop): Promise<Escalated> {
  const headers = { Authorization: `Bearer ${process.env.LOOSE_ENDS_TOKEN}` };
  const look = async () =>
    (await (await fetch(`${url}/api/v1/transactions/${shop.id}`, { headers })).json()).escalations[0];
  return { escalation: await until(look) };
}
