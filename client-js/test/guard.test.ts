import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Busy, Found, type Look, Rejected, Unreachable, UsageError } from "loose-ends-client";
import { nowhere } from "./serving.ts";
import { answers, COMPLETE, dyingAt, losesAnswer, losesRequest, read, Shop, until } from "./world.ts";

const attemptsAt = (outcome: Awaited<ReturnType<Shop["checkout"]>>, id: string) =>
  outcome.escalation?.transaction.steps.find((step) => step.id === id)?.attempts.map((each) => each.outcome);

describe("a guarded transaction", { concurrency: 8 }, () => {
  test("is retried once a check proves that a lost request did nothing", async () => {
    const shop = new Shop();
    shop.waits();
    shop.faults.charge = [losesRequest];
    assert.equal((await shop.checkout()).status, "completed");
    assert.deepEqual(shop.ledger, COMPLETE);
  });

  test("runs once, however often and wherever it is called", async () => {
    const shop = new Shop();
    shop.waits();
    shop.faults.charge = [(write) => sleep(100).then(() => losesAnswer(write))];
    const outcomes = [...(await Promise.all([1, 2, 3].map(() => shop.checkout()))), await shop.checkout()];
    assert.deepEqual(shop.ledger, COMPLETE);
    for (const { status, references, account } of outcomes) {
      assert.deepEqual(
        [status, references.charge, references.receipt],
        ["completed", "charge_2", "receipt_3"],
      );
      assert.equal(account, "Done: “reserve”, “charge”, “receipt”.");
    }
    await assert.rejects(shop.replica().checkout(900), { name: "UsageError", message: /other arguments/ });
  });

  test("goes to a person when nothing can settle it, and no replica writes after that", async () => {
    const shop = new Shop();
    shop.steps.charge = { check: () => Promise.reject(new Error("The provider is down")) };
    shop.faults.charge = [losesAnswer];
    const [first, second] = [await shop.checkout(), await shop.checkout()];
    assert.deepEqual([first.status, second.status], ["escalated", "escalated"]);
    assert.equal(second.escalation?.id, first.escalation?.id);
    assert.equal(first.escalation?.title, `${shop.id}: “charge” got no clear answer`);
    assert.deepEqual(
      first.escalation?.paused_actions.map((each) => each.id),
      ["receipt"],
    );
    assert.deepEqual([first.escalation?.warnings, shop.ledger], [[], ["reserve", "charge 500"]]);
  });

  test("is retried with the same key while the key protects it", async () => {
    const shop = new Shop();
    const keys: string[] = [];
    shop.prepare = (tx) => {
      tx.waitSeconds = 60;
      const action = ({ idempotencyKey = "" }) =>
        keys.push(idempotencyKey) === 1 ? answers(500)(Object) : true;
      tx.step("ship", action, { keySeconds: 3600 });
    };
    assert.equal((await shop.checkout()).status, "completed");
    assert.deepEqual([keys.length, new Set(keys).size], [2, 1]);
  });

  test("is undone after a refusal, and is not tried again", async () => {
    const shop = new Shop();
    shop.waits();
    shop.faults.charge = Array(9).fill(answers(402));
    const first = await shop.checkout();
    assert.deepEqual(
      [first.status, first.account],
      ["compensated", "“charge” was refused (HTTP 402). Undone: “reserve”."],
    );
    for (const each of await Promise.all([shop.checkout(), shop.checkout()]))
      assert.equal(each.status, "compensated");
    assert.deepEqual([shop.ledger, shop.faults.charge?.length], [["reserve", "release reserve_1"], 8]);
  });

  test("has its undoing finished by another replica", async () => {
    const shop = new Shop();
    shop.faults.receipt = [() => Promise.reject(new Rejected("No such address"))];
    await assert.rejects(
      shop.checkout({ fetch: dyingAt((_, body) => body.includes("reserve:undo")) }),
      Unreachable,
    );
    assert.equal((await shop.checkout()).status, "compensated");
    assert.deepEqual(shop.ledger, ["reserve", "charge 500", "refund charge_2", "release reserve_1"]);
  });

  test("is not undone if another replica succeeds with the refused step meanwhile", async () => {
    const shop = new Shop();
    shop.steps.charge = { commitPoint: true };
    shop.faults.charge = [answers(402)];
    const { promise: refused, resolve: onRefused } = withResolvers();
    const { promise: charged, resolve: onCharged } = withResolvers();
    const { promise: asking, resolve: onAsking } = withResolvers();
    const late = shop.checkout({
      fetch: async (address, init) => {
        const isAbout = (id: string) =>
          String(address).endsWith("/permits") && String(init?.body).includes(id);
        if (isAbout('"id":"charge"')) await Promise.all([onAsking(), refused]);
        if (isAbout('"id":"receipt"')) await Promise.all([onCharged(), first]);
        return fetch(address, init);
      },
    });
    await asking;
    const first: ReturnType<Shop["checkout"]> = shop.checkout({
      fetch: async (address, init) => {
        if (String(init?.body).includes("reserve:undo")) await Promise.all([onRefused(), charged]);
        return fetch(address, init);
      },
    });
    assert.deepEqual([(await first).status, (await late).status], ["escalated", "escalated"]);
    assert.deepEqual(shop.ledger, ["reserve", "charge 500"]);
  });

  test("is not undone past its commit point", async () => {
    const shop = new Shop();
    shop.steps.charge = { commitPoint: true };
    shop.faults.receipt = [answers(422)];
    assert.equal((await shop.checkout()).escalation?.reason, "rejected");
    assert.deepEqual(shop.ledger, ["reserve", "charge 500"]);
  });

  test("waits as long as a busy provider asks, and hands over when its tries are spent", async () => {
    const shop = new Shop();
    shop.prepare = (tx) => Object.assign(tx, { waitSeconds: 60, tries: 2 });
    const times: number[] = [];
    shop.faults.charge = Array(3).fill(
      () => times.push(performance.now()) && answers(429, { "Retry-After": "1" })(Object),
    );
    const outcome = await shop.checkout();
    assert.deepEqual([outcome.escalation?.reason, times.length], ["retries_exhausted", 2]);
    assert.ok(Number(times[1]) - Number(times[0]) >= 1000);
  });

  for (const [name, refusal] of Object.entries({
    "a refusal": answers(400),
    "a temporary refusal": answers(429),
    "an unknown SDK's error": () => Promise.reject(Object.assign(new Error("Bad"), { status: 400 })),
  })) {
    test(`stops at a record that ${name} left, even after a crash`, async () => {
      const shop = new Shop();
      shop.faults.charge = [(write) => write() && refusal(write)];
      const fetch = dyingAt((address) => address.endsWith("/escalations"));
      await assert.rejects(shop.checkout({ fetch }), Unreachable);
      const { escalation } = await shop.checkout();
      assert.deepEqual(
        [escalation?.reason, shop.ledger],
        ["reconciliation_failed", ["reserve", "charge 500"]],
      );
    });
  }

  test("believes no refusal that its check cannot bear out", async () => {
    const shop = new Shop();
    shop.steps.charge = { check: () => new Response("[]") };
    shop.faults.charge = [answers(402)];
    assert.deepEqual([attemptsAt(await shop.checkout(), "charge"), shop.ledger], [["unknown"], ["reserve"]]);
  });

  test("doubts a failure of fetch to connect, unless a check bears it out", async () => {
    const [shop, url] = [new Shop(), await nowhere()];
    shop.waits();
    shop.faults.charge = [() => fetch(url, { method: "POST" })];
    shop.faults.receipt = [() => fetch(url, { method: "POST" })];
    const outcome = await shop.checkout();
    assert.deepEqual(attemptsAt(outcome, "charge"), ["not_sent", "succeeded"]);
    assert.deepEqual(attemptsAt(outcome, "receipt"), ["unknown"]);
  });

  for (const [name, check] of Object.entries<Look>({
    "two records": () => [{ id: "ch_1" }, { id: "ch_2" }],
    "a wrong record": () => new Found("differs", { detail: "Still pending" }),
    nothing: () => null,
  })) {
    test(`holds what cannot be undone when a check finds ${name}`, async () => {
      const shop = new Shop();
      shop.steps.charge = { check };
      const { escalation } = await shop.checkout();
      assert.deepEqual(
        [escalation?.reason, shop.ledger],
        ["reconciliation_failed", ["reserve", "charge 500"]],
      );
    });
  }

  test("neither repeats nor goes past a write that is still pending", async () => {
    const shop = new Shop();
    shop.steps.charge = { check: () => new Found("present", { tentative: true }) };
    shop.faults.charge = [losesAnswer];
    const { escalation } = await shop.checkout();
    assert.deepEqual([escalation?.reason, shop.ledger], ["unknown_outcome", ["reserve", "charge 500"]]);
  });

  test("hands over an unmet expectation", async () => {
    const shop = new Shop();
    shop.prepare = (tx) => tx.expect("charges", 2, () => shop.find("charge").length, { step: "charge" });
    const { escalation } = await shop.checkout();
    assert.deepEqual(
      [escalation?.failed_step, escalation?.summary],
      ["charge", "“charges” is not as expected."],
    );
  });

  test("writes nothing on an expired authority", async () => {
    const shop = new Shop();
    shop.prepare = (tx) => Object.assign(tx, { authority: { grantedBy: "Ada", expiresAt: new Date(0) } });
    assert.deepEqual([attemptsAt(await shop.checkout(), "reserve"), shop.ledger], [[], []]);
  });

  test("writes nothing while Loose Ends is away, and resumes when it is back", async () => {
    const shop = new Shop();
    await assert.rejects(shop.checkout({ url: await nowhere() }), Unreachable);
    await assert.rejects(shop.checkout({ token: "wrong" }), { name: "Refused", code: "unauthorized" });
    await assert.rejects(shop.checkout({ url: "localhost:8000" }), UsageError);
    assert.deepEqual(shop.ledger, []);
    const fetch = dyingAt((address, body) => address.endsWith("/permits") && body.includes('"id":"charge"'));
    await assert.rejects(shop.checkout({ fetch }), Unreachable);
    assert.deepEqual(shop.ledger, ["reserve"]);
    assert.deepEqual([(await shop.checkout()).status, shop.ledger], ["completed", COMPLETE]);
  });

  test("survives the loss of each of Loose Ends' answers", async () => {
    const shop = new Shop();
    let requests = 0;
    const losing: typeof fetch = async (address, init) => {
      const response = await fetch(address, init);
      return requests++ % 2 ? response : Promise.reject(new TypeError("fetch failed"));
    };
    assert.deepEqual([(await shop.checkout({ fetch: losing })).status, shop.ledger], ["completed", COMPLETE]);
  });

  test("does not use a permit that arrives after its act_before", async () => {
    const shop = new Shop();
    shop.steps.reserve = { timeoutSeconds: 0.1 };
    const slow: typeof fetch = async (address, init) => {
      const response = await fetch(address, init);
      if (response.status === 201 && String(address).endsWith("/permits")) await sleep(5300);
      return response;
    };
    assert.deepEqual([(await shop.checkout({ fetch: slow })).status, shop.ledger], ["escalated", []]);
  });

  test("aborts a slow action, never repeats one that runs on, and reports its late success", async () => {
    const shop = new Shop();
    const { promise: released, resolve: release } = withResolvers();
    const signals: AbortSignal[] = [];
    shop.prepare = (tx) => {
      tx.waitSeconds = 60;
      const action = ({ signal }: { signal: AbortSignal }) => released.then(() => signals.push(signal));
      tx.step("ship", action, { timeoutSeconds: 0.1, keySeconds: 3600 });
    };
    const outcome = await shop.checkout();
    assert.equal(attemptsAt(outcome, "ship")?.at(-1), "timeout");
    release();
    await until(async () => (await read(outcome)).transaction.steps.at(-1)?.state === "accepted");
    assert.deepEqual(
      signals.map((each) => each.aborted),
      [true],
    );
  });

  test("throws Busy while another replica holds the permit", async () => {
    const shop = new Shop();
    const fetch = dyingAt(() => shop.ledger.length === 3);
    await assert.rejects(shop.checkout({ fetch }), Unreachable);
    await assert.rejects(shop.checkout(), Busy);
    assert.deepEqual(shop.ledger, COMPLETE);
  });

  test("reports an answer that is too large to send, and its server redacts the rest", async () => {
    const shop = new Shop();
    shop.faults.charge = [(write) => ({ ...write(), scan: "x".repeat(3e6) })];
    shop.faults.receipt = [(write) => ({ ...write(), password: "hunter2" })];
    assert.deepEqual((await shop.checkout()).results.receipt, { id: "receipt_3", password: "hunter2" });
    assert.deepEqual((await shop.checkout()).results.receipt, { id: "receipt_3", password: "[redacted]" });
  });
});

function withResolvers() {
  let resolve = () => {};
  const promise = new Promise<void>((given) => {
    resolve = given;
  });
  return { promise, resolve };
}
