/** The table that the Python client's tests read too, and what only JavaScript and its libraries can return. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import axios from "axios";
import Stripe from "stripe";
import { NotSent, Rejected } from "../src/errors.ts";
import { type Ending, fromReturned, fromThrown } from "../src/reading/failures.ts";
import { asFound, Found, undoFound } from "../src/reading/findings.ts";
import { plain } from "../src/reading/values.ts";
import { nowhere, serving } from "./serving.ts";

type Case = { action: string; final?: boolean };
const table = new URL("../../tests/client/reading_cases.json", import.meta.url);
const cases: {
  values: (Case & { value: unknown; check: string; method?: string; duplicate?: true; reference?: string })[];
  responses: (Case & { status: number; body?: object; retry_after?: number; redirected?: true })[];
  faults: (Case & { fault: string })[];
} = JSON.parse(readFileSync(table, "utf8"));

const unreachable = await nowhere();
const provider = await serving((request, response) => {
  const name = request.url?.slice(1) ?? "";
  if (name === "dropped") return request.socket.destroy();
  if (name === "silent") return;
  if (name === "moved") return response.writeHead(303, { Location: unreachable }).end();
  if (name === "cut_short") {
    return response.writeHead(200, { "Content-Length": 99 }).write('{"id"', () => request.socket.destroy());
  }
  const each = cases.responses[Number(name)] ?? assert.fail(name);
  if (each.redirected && request.method === "POST")
    return response.writeHead(303, { Location: `/${name}` }).end();
  response.writeHead(each.status, each.retry_after ? { "Retry-After": each.retry_after } : {});
  return response.end(JSON.stringify(each.body ?? {}));
});
const answering = (status: number) =>
  `${provider.url}/${cases.responses.findIndex((c) => c.status === status)}`;

const LIBRARIES: Record<string, (url: string, timeout: number) => Promise<unknown>> = {
  fetch: (url, timeout) => fetch(url, { method: "POST", signal: AbortSignal.timeout(timeout) }),
  axios: (url, timeout) => axios.post(url, {}, { timeout, proxy: false }),
  "axios, not throwing": (url, timeout) =>
    axios.post(url, {}, { timeout, proxy: false, validateStatus: null }),
};

const endingOf = (request: Promise<unknown>): Promise<Ending> => request.then(fromReturned).catch(fromThrown);

for (const each of cases.values) {
  test(`the value ${JSON.stringify(each.value)}`, async () => {
    const ending = await fromReturned(each.value);
    assert.deepEqual([ending.outcome, ending.isFinal ?? false], [each.action, each.final ?? false]);
    const found = asFound(each.value, { isSearch: each.method === "search" });
    assert.deepEqual(
      [found.result, found.duplicate, found.reference],
      [each.check, each.duplicate ?? false, each.reference],
    );
  });
}

for (const [library, post] of Object.entries(LIBRARIES)) {
  for (const [index, each] of cases.responses.entries()) {
    test(`${library} gets ${JSON.stringify(each)}`, async () => {
      const request = post(`${provider.url}/${index}`, 30_000);
      const { outcome, isFinal = false, retryAfter, status } = await endingOf(request);
      assert.deepEqual(
        [outcome, isFinal, retryAfter, status],
        [each.action, each.final ?? false, each.retry_after, each.status],
      );
      assert.equal(asFound(await request.catch((error) => error)).result, "inconclusive");
    });
  }
  for (const { fault, action } of cases.faults) {
    test(`${library} meets the fault ${fault}`, async () => {
      const url = fault === "refused" ? unreachable : `${provider.url}/${fault}`;
      assert.equal((await endingOf(post(url, fault === "silent" ? 50 : 30_000))).outcome, action);
    });
  }
  test(`${library} cannot follow the redirect that answered a write`, async () => {
    const ending = await endingOf(post(`${provider.url}/moved`, 30_000));
    assert.ok(ending.outcome === "unknown" || ending.needsCheck);
  });
}

test("a failed read, a retried request and another SDK's refusal may all hide a write", async () => {
  const retried = { proxy: false, "axios-retry": { retryCount: 1 } } as const;
  const endings = await Promise.all([
    endingOf(axios.get(answering(404), { proxy: false })),
    endingOf(axios.get(unreachable, { proxy: false })),
    endingOf(axios.post(answering(402), {}, retried)),
    fromThrown(Object.assign(new Error("Bad request"), { status: 400 })),
    fromThrown(Object.assign(new Error("Refused"), { code: "ECONNREFUSED" })),
    fromThrown(new Response("{}", { status: 402 })),
    fromReturned(new Rejected("Returned, not thrown")),
    fromReturned([new Response("{}"), new Response("{}", { status: 402 })]),
    fromReturned([Promise.reject(new Rejected("Never awaited"))]),
    ...[undefined, null, "text", 7, { a: 1n }].map(fromThrown),
  ]);
  assert.deepEqual(new Set(endings.map((each) => each.outcome)), new Set(["unknown"]));
  assert.equal((await endingOf(axios.post(answering(200), {}, retried))).wasRetried, true);
  assert.equal(
    (await fromReturned(await Promise.allSettled([1, Promise.reject(new Error())]))).outcome,
    "error",
  );
});

test("an action can say itself that nothing was written", async () => {
  const thrown = [new Rejected("No"), new Rejected("Later", { retryAfter: 0 }), new NotSent()];
  assert.deepEqual(
    (await Promise.all(thrown.map(fromThrown))).map((each) => [each.outcome, each.isFinal ?? false]),
    [
      ["rejected", true],
      ["rejected", false],
      ["not_sent", false],
    ],
  );
});

test("Stripe's errors and lists", async () => {
  let answer: [number, object] | undefined;
  const { port } = await serving((request, response) =>
    answer ? response.writeHead(answer[0]).end(JSON.stringify(answer[1])) : request.socket.destroy(),
  );
  const stripe = new Stripe("sk_test_1", { host: "127.0.0.1", port, protocol: "http", maxNetworkRetries: 0 });
  const charge = async (status?: number, type?: string) => {
    answer = status ? [status, { error: { type, message: "No" } }] : undefined;
    const { outcome, needsCheck = false } = await endingOf(stripe.charges.create({ amount: 1 }));
    return needsCheck ? `${outcome} if checked` : outcome;
  };
  assert.equal(await charge(402, "card_error"), "rejected");
  assert.equal(await charge(404, "invalid_request_error"), "rejected if checked");
  assert.equal(await charge(400, "idempotency_error"), "unknown");
  assert.equal(await charge(429, "invalid_request_error"), "unknown");
  assert.match(await charge(500, "api_error"), /^error/);
  assert.equal(await charge(), "unknown");
  answer = [200, { id: "ch_1", object: "charge", status: "succeeded" }];
  assert.deepEqual(await endingOf(stripe.charges.create({})), { outcome: "succeeded", response: answer[1] });
  answer = [200, { object: "list", data: [answer[1]], has_more: false }];
  assert.equal(asFound(await stripe.charges.list()).reference, "ch_1");
});

test("what only JavaScript can return settles no check", async () => {
  const snapshot = new (class {
    id = "order-1";
    get exists() {
      return false;
    }
  })();
  const streams = [
    new ReadableStream(),
    (async function* () {})(),
    [].values(),
    [Promise.resolve({ id: 1 })],
  ];
  const others = [
    undefined,
    [undefined],
    Number.NaN,
    1n,
    Symbol(),
    () => {},
    new Error(),
    new Date(),
    new Map(),
  ];
  for (const answer of [...others, ...streams, snapshot, new Uint8Array(2), new Response("[]")]) {
    assert.match(asFound(answer).detail ?? "", /return null if there is none/, String(answer));
  }
  assert.equal(asFound(new Set()).result, "absent");
  assert.equal(asFound(new Map([["id", 1n]])).reference, "1");
  assert.equal(asFound([new Found("undone")]).result, "undone");
});

test("a record that still exists does not show its undo", () => {
  const read = (result: Found["result"], wasSeen: boolean) =>
    undoFound(new Found(result), { wasSeen }).result;
  assert.deepEqual(
    [read("undone", false), read("absent", true), read("absent", false), read("present", true)],
    ["present", "present", "inconclusive", "inconclusive"],
  );
});

test("any value becomes JSON", () => {
  const loop: Record<string, unknown> = { cents: 10n, at: new Date(0), rate: Number.NaN, none: undefined };
  loop.self = loop;
  assert.deepEqual(plain(loop), {
    cents: "10",
    at: "1970-01-01T00:00:00.000Z",
    rate: "NaN",
    self: "[nested too deeply]",
  });
});
