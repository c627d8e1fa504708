/** An unreliable payment provider for the examples. Its ledger is the file ledger.txt. */

import { appendFile, readFile } from "node:fs/promises";

const LEDGER = "ledger.txt";

/** Take the money, then time out. */
export async function charge(order: string, cents: number): Promise<never> {
  await appendFile(LEDGER, `charged ${order} ${cents}\n`);
  throw new DOMException("No answer in 30 s", "TimeoutError");
}

export async function find(order: string): Promise<boolean> {
  return (await readFile(LEDGER, { encoding: "utf8", flag: "a+" })).includes(`charged ${order} `);
}

/** Send the receipt, then fail. There is no way to check whether a receipt was sent. */
export async function sendReceipt(order: string): Promise<never> {
  await appendFile(LEDGER, `sent the receipt for ${order}\n`);
  throw new Error("The mail server hung up");
}
