/** Every decision here is carried out by a client that has never seen the transaction. */

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { describe, test } from "node:test";
import { Busy, LooseEnds, Unreachable } from "loose-ends-client";
import * as world from "./world.ts";
import { COMPLETE, decide, findByHand, losesAnswer, losesRequest, read, Shop, until } from "./world.ts";

const SECRET = Buffer.from("a signing secret for the tests");
const signingSecret = `whsec_${SECRET.toString("base64")}`;

function callback(type: string, id = "", { secret = SECRET, age = 0, padding = "" } = {}) {
  const body = JSON.stringify({ type, data: { id }, padding });
  const timestamp = String(Math.floor(Date.now() / 1000) - age);
  const signature = createHmac("sha256", secret).update(`msg_1.${timestamp}.${body}`).digest("base64");
  const headers = {
    "webhook-id": "msg_1",
    "webhook-timestamp": timestamp,
    "webhook-signature": `v1,! v1,${signature}`,
  };
  return new Request("http://agent.invalid/", { method: "POST", body, headers });
}

/** Return a shop that has handed over a charge while its check was failing, and whose check now works. */
async function inDoubt(fault: world.Fault) {
  const shop = new Shop();
  shop.steps.charge = { check: () => Promise.reject(new Error("Down")), editable: ["cents"] };
  shop.faults.charge = [fault];
  const outcome = await shop.checkout();
  shop.steps.charge = { editable: ["cents"] };
  return { shop, outcome };
}

describe("a decision", { concurrency: 8 }, () => {
  test("to retry runs the edited step once, and stops if the write is there after all", async () => {
    const [lost, late] = await Promise.all([inDoubt(losesRequest), inDoubt(losesRequest)]);
    for (const { shop, outcome } of [lost, late]) {
      await until(async () => (await shop.decide(outcome, "verify")).verdict.retry === "safe");
    }
    const closed = await lost.shop.decide(lost.outcome, "retry", { edits: { charge: { cents: 300 } } });
    assert.deepEqual(
      [closed.remediation?.state, lost.shop.ledger],
      ["succeeded", ["reserve", "charge 300", "receipt charge_2"]],
    );
    assert.notEqual((await lost.shop.checkout()).status, "closed");
    late.shop.ledger.push("charge 500");
    assert.equal((await late.shop.decide(late.outcome, "retry")).remediation?.state, "failed");
    assert.deepEqual(late.shop.ledger, ["reserve", "charge 500"]);
  });

  test("to check writes nothing, and one to continue runs the rest", async () => {
    const { shop, outcome } = await inDoubt(losesAnswer);
    shop.prepare = (tx) => tx.step("ship", () => shop.write("ship"));
    assert.equal((await shop.decide(outcome, "verify")).verdict.reason, "already_applied");
    assert.deepEqual(shop.ledger, ["reserve", "charge 500"]);
    assert.equal((await shop.decide(outcome, "confirm")).outcome, "reported");
    // The last step is one that the code has gained since the handoff.
    assert.deepEqual(shop.ledger, [...COMPLETE, "ship"]);
    assert.deepEqual([(await shop.checkout()).status, shop.ledger.length], ["completed", 4]);
  });

  test("to undo goes last first, with the record that a person found", async () => {
    const { shop, outcome } = await inDoubt(losesAnswer);
    await findByHand(outcome, "charge", "present", "charge_2");
    shop.steps.charge = { check: () => Promise.reject(new Error("Down")) };
    assert.equal((await shop.decide(outcome, "compensate")).outcome, "compensated");
    assert.equal((await shop.checkout()).status, "compensated");
    assert.deepEqual(shop.ledger, ["reserve", "charge 500", "refund charge_2", "release reserve_1"]);
  });

  test("frees what the transaction touches, which another has been kept off", async () => {
    const [shop, other] = [new Shop(), new Shop()];
    const touches = [`order:${shop.order}`];
    shop.prepare = (tx) => Object.assign(tx, { touches });
    other.steps.charge = { touches };
    shop.faults.receipt = [losesAnswer];
    const outcome = await shop.checkout();
    await assert.rejects(other.checkout(), Busy);
    assert.deepEqual(other.ledger, ["reserve"]);
    await findByHand(outcome, "receipt", "present");
    await shop.decide(outcome, "confirm");
    assert.deepEqual([(await other.checkout()).status, other.ledger], ["completed", COMPLETE]);
  });

  test("to approve the very first step runs them all", async () => {
    const shop = new Shop();
    shop.steps.reserve = { needsApproval: true };
    shop.prepare = (tx) => Object.assign(tx, { touches: [shop.id] });
    const outcome = await shop.checkout();
    assert.deepEqual([(await shop.checkout()).escalation?.id, shop.ledger], [outcome.escalation?.id, []]);
    await shop.decide(outcome, "approve");
    assert.deepEqual([(await shop.checkout()).status, shop.ledger], ["completed", COMPLETE]);
  });

  test("to skip a step runs the rest, and never that one", async () => {
    const { shop, outcome } = await inDoubt(losesRequest);
    await until(async () => (await shop.decide(outcome, "verify")).verdict.retry === "safe");
    assert.equal((await shop.decide(outcome, "skip")).outcome, "skipped");
    assert.deepEqual(
      [(await shop.checkout()).status, shop.ledger],
      ["closed", ["reserve", "receipt undefined"]],
    );
  });

  test("to stop is final", async () => {
    const { shop, outcome } = await inDoubt(losesRequest);
    assert.equal((await shop.decide(outcome, "abort")).state, "closed");
    assert.deepEqual([(await shop.checkout()).status, shop.ledger], ["closed", ["reserve"]]);
  });

  for (const [kind, more, status, ledger] of [
    [
      "approve",
      { edits: { charge: { cents: 300 } } },
      "completed",
      ["reserve", "charge 300", "receipt charge_2"],
    ],
    ["approve", { edits: { receipt: false } }, "completed", ["reserve", "charge 500"]],
    ["reject", {}, "closed", ["reserve"]],
  ] as const) {
    test(`to ${kind} a held step, with ${JSON.stringify(more)}`, async () => {
      const shop = new Shop();
      shop.steps.charge = { needsApproval: true, editable: ["cents"] };
      shop.prepare = (tx) => tx.expect("charges", 1, () => shop.find("charge").length, { step: "charge" });
      const outcome = await shop.checkout();
      assert.deepEqual([outcome.escalation?.reason, shop.ledger], ["approval_required", ["reserve"]]);
      assert.equal(
        (await shop.decide(outcome, kind, more)).outcome,
        kind === "reject" ? "rejected" : "verified",
      );
      assert.deepEqual([(await shop.checkout()).status, shop.ledger], [status, ledger]);
    });
  }

  test("tries a step once, and returns the case if that fails", async () => {
    const shop = new Shop();
    shop.faults.charge = Array(3).fill(world.answers(429));
    const outcome = await shop.checkout();
    shop.waits();
    const { state, remediation } = await shop.decide(outcome, "retry");
    assert.deepEqual(
      [state === "closed", remediation?.state, shop.faults.charge.length],
      [false, "failed", 1],
    );
    shop.faults.charge = [];
    assert.equal((await shop.decide(outcome, "retry")).state, "closed");
    assert.deepEqual(shop.ledger, COMPLETE);
  });

  test("on a case that Loose Ends opened after a crash is carried out too", async () => {
    const shop = new Shop();
    shop.steps.charge = { timeoutSeconds: 1 };
    await assert.rejects(
      shop.checkout({ fetch: world.dyingAt(() => shop.ledger.length === 2) }),
      Unreachable,
    );
    const opened = await world.opened(shop);
    await shop.decide(opened, "verify");
    assert.equal((await shop.decide(opened, "confirm")).state, "closed");
    assert.deepEqual(shop.ledger, COMPLETE);
  });

  test("on a transaction that died between two steps is asked for", async () => {
    const shop = new Shop();
    shop.steps.receipt = { timeoutSeconds: 1 };
    shop.prepare = (tx) => {
      tx.silenceSeconds = 0;
      tx.step("ship", () => shop.write("ship"));
    };
    const fetch = world.dyingAt(
      (address, body) => address.endsWith("/permits") && body.includes('"id":"ship"'),
    );
    await assert.rejects(shop.checkout({ fetch }), Unreachable);
    assert.deepEqual([(await read(await world.opened(shop))).failed_step, shop.ledger], ["ship", COMPLETE]);
  });

  test("is left for a process that has the code, and runs nothing if the code is broken", async () => {
    const { shop, outcome } = await inDoubt(losesAnswer);
    await findByHand(outcome, "charge", "present");
    const { id } = await decide(outcome, "confirm");
    const errors: unknown[] = [];
    const requests: string[] = [];
    const noting: typeof fetch = (address, init) => {
      requests.push(String(address));
      return world.showingOnly(id)(address, init);
    };
    const other = new LooseEnds({ fetch: noting, onError: (error) => errors.push(error) });
    assert.equal(await other.poll(), 0);
    assert.equal(
      (await other.receiver({ signingSecret })(callback("remediation.requested", id))).status,
      503,
    );
    assert.match(String(errors), /for another process/);
    assert.equal(requests.filter((address) => address.endsWith("/cannot-start")).length, 2);
    shop.prepare = () => assert.fail("A bug");
    await shop.replica({ fetch: world.showingOnly(id) }).looseEnds.poll();
    const { remediation, transaction } = await read(outcome);
    assert.deepEqual([remediation?.state, transaction.steps.at(-1)?.state], ["failed", "prepared"]);
  });

  test("that is called back to several functions runs once, and before they answer", async () => {
    const { shop, outcome } = await inDoubt(losesAnswer);
    await findByHand(outcome, "charge", "present");
    const { id } = await decide(outcome, "confirm");
    const kept: unknown[] = [];
    const receive = (request: Request) =>
      shop.replica().looseEnds.receiver({ signingSecret, waitUntil: (work) => kept.push(work) })(request);
    const statuses = async (...requests: Request[]) =>
      (await Promise.all(requests.map(receive))).map((each) => each.status);
    const type = "remediation.requested";
    assert.deepEqual(
      await statuses(
        callback(type, id, { secret: Buffer.from("another") }),
        callback(type, id, { age: 400 }),
        callback(type, id, { age: -400 }),
        new Request("http://agent.invalid/", { method: "POST" }),
        new Request("http://agent.invalid/"),
        callback(type, id, { padding: "x".repeat(70_000) }),
        callback("remediation.started", id),
        callback("callback.test"),
      ),
      [401, 401, 401, 401, 405, 413, 422, 200],
    );
    assert.deepEqual([shop.ledger.length, kept.length], [2, 0]);
    assert.deepEqual(await statuses(...[1, 2, 3].map(() => callback(type, id))), [200, 200, 200]);
    assert.deepEqual([shop.ledger, kept.length, (await read(outcome)).state], [COMPLETE, 3, "closed"]);
  });

  test("on a plain handoff goes to the handler, whose failure is unknown", async () => {
    const key = crypto.randomUUID();
    const escalation = await new LooseEnds().escalate({
      key,
      title: "The sync stopped",
      reason: "rejected",
      resume: 41,
    });
    const carryOut = async (kind: string, handler: Parameters<LooseEnds["onRemediation"]>[0]) => {
      const looseEnds = new LooseEnds({ fetch: world.showingOnly((await decide({ escalation }, kind)).id) });
      const stop = new AbortController();
      looseEnds.onRemediation((...given) => {
        stop.abort();
        return handler(...given);
      });
      await looseEnds.pollForever({ signal: stop.signal });
      return looseEnds.escalation(escalation.id);
    };
    assert.equal(
      (await carryOut("verify", () => Promise.reject(new Error("A bug")))).remediation?.state,
      "unknown",
    );
    const closed = await carryOut("retry", ({ resume }) => (resume === 41 ? "succeeded" : "failed"));
    assert.equal(closed.outcome, "reported");
    await assert.rejects(new LooseEnds({ token: "wrong" }).pollForever(), { code: "unauthorized" });
  });
});
