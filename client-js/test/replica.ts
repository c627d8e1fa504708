/** A replica for harness/replicas.py, which gives it jobs and is its provider. */

import { setTimeout as sleep } from "node:timers/promises";
import { Busy, type Call, LooseEnds, Unreachable } from "loose-ends-client";

const ORDERS_AT_ONCE = 6;
const shop = process.env.SHOP_URL;

const checkout = new LooseEnds().transaction("checkout", "{order}", (tx, { order }: { order: string }) => {
  const send = (method: string, { step, signal }: Call) =>
    fetch(`${shop}/orders/${order}/${step}`, { method, signal });
  const check = async (call: Call) => (await send("GET", call)).json();
  tx.intent = `${order} is paid once.`;
  tx.waitSeconds = 7;
  const options = { check, timeoutSeconds: 3, settleSeconds: 0 };
  tx.step("charge", (call) => send("POST", call), options);
  tx.step("receipt", (call) => send("POST", call), { ...options, irreversible: true });
});

async function isSettled(order: string): Promise<boolean> {
  try {
    await checkout({ order });
    return true;
  } catch (error) {
    if (!(error instanceof Busy || error instanceof Unreachable)) throw error;
    console.warn(order, error.message);
    return false;
  }
}

async function work(): Promise<never> {
  for (;;) {
    const job = await fetch(`${shop}/jobs`, { method: "POST" });
    const order: string | undefined = job.status === 200 ? (await job.json()).order : undefined;
    const isDone = order && (await isSettled(order));
    if (!isDone) await sleep(500);
    if (order) await fetch(`${shop}/jobs/${order}/${isDone ? "done" : "failed"}`, { method: "POST" });
  }
}

await Promise.all(Array.from({ length: ORDERS_AT_ONCE }, work));
