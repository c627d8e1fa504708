/** What a caller in plain JavaScript may get wrong. `as never` gets each past the type checker. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { LooseEnds, type Transaction } from "loose-ends-client";

const write = () => assert.fail("A step ran.");
const client = () => new LooseEnds({ url: "http://loose-ends.invalid", token: "t", fetch: write });
const call = (declare: (tx: Transaction) => void, args: unknown = { order: 1 }) =>
  client().transaction("checkout", "order-{order}", declare)(args as never);
const step = (options: unknown) => call((tx) => tx.step("charge", write, options as never));
const set = (settings: object) => call((tx) => Object.assign(tx, settings).step("charge", write));
const receive = (signingSecret: string, request: unknown) =>
  client().receiver({ signingSecret })(request as never);

const MISTAKES: [RegExp, () => unknown][] = [
  [/settings of LooseEnds as an object/, () => new LooseEnds("http://loose-ends.invalid" as never)],
  [/baseUrl is not a setting/, () => new LooseEnds({ baseUrl: "" } as never)],
  [/Give a name, an id and a function/, () => client().transaction("checkout", write as never, write)],
  [/needs the argument order/, () => call(write, "1042")],
  [/its field at is not/, () => call(write, { order: 1, at: new Date() })],
  [/has no steps/, () => call(() => {})],
  [/without calling it/, () => call((tx) => tx.step("charge", Promise.resolve() as never))],
  [/declared twice/, () => call((tx) => [1, 2].map(() => tx.step("charge", write)))],
  [/settings of charge as an object/, () => step(write)],
  [/needs_approval is not a setting/, () => step({ needs_approval: true })],
  [/consequence of charge are text/, () => step({ consequence: {} })],
  [/irreversible and also has an undo/, () => step({ irreversible: true, undo: write })],
  [/has no such field/, () => step({ editable: ["cents"] })],
  [/timeoutSeconds is a number from/, () => step({ timeoutSeconds: 30_000 })],
  [/touch is not a setting/, () => set({ touch: ["order:1"] })],
  [/expires_at is not a setting/, () => set({ authority: { grantedBy: "Ada", expires_at: new Date(0) } })],
  [/valid Date/, () => set({ authority: { grantedBy: "Ada", expiresAt: "tomorrow" } })],
  [/settings of receiver/, () => client().receiver(new Request("http://agent.invalid/") as never)],
  [/Set LOOSE_ENDS_SIGNING_SECRET/, () => receive("", new Request("http://agent.invalid/"))],
  [/Pass a web Request/, () => receive("whsec_YWJj", { method: "POST", headers: {} })],
];

for (const [message, mistake] of MISTAKES) {
  test(message.source, () => assert.rejects(async () => mistake(), { name: "UsageError", message }));
}
