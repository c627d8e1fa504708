/** Classify what an action returned or threw. Unless a failure is known to be harmless, it may have written. */

import { NotSent, Rejected } from "../errors.ts";
import type { Schemas } from "../schemas.ts";
import { errorStatus, fieldsOf, isError } from "./envelopes.ts";
import { bodyOf, isARead, retryAfter, statusOf, wasRedirected, wasRetried } from "./responses.ts";
import { at, describe, type Json, parsed, plain } from "./values.ts";

// Not 409: providers also return it while an earlier request with the same key is still being applied.
const REFUSALS = [400, 401, 402, 403, 404, 405, 406, 410, 411, 412, 413, 414, 415, 422, 428, 431];
const TEMPORARY_REFUSALS = [423, 425, 429];
const NO_CONNECTION = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];
const TIMEOUTS = ["ETIMEDOUT", "ECONNABORTED", "UND_ERR_HEADERS_TIMEOUT", "UND_ERR_BODY_TIMEOUT"];

/** How one call of an action ended. */
export interface Ending {
  outcome: Schemas["AttemptOutcome"];
  error?: string;
  status?: number | undefined;
  response?: Json;
  retryAfter?: number | undefined;
  /** A retry would get the same refusal. */
  isFinal?: boolean;
  /** The request that failed was a read after the write. */
  followsWrite?: boolean;
  /** The library does not say which request failed, so only a check can show that nothing was written. */
  needsCheck?: boolean;
  /** It succeeded, but the library had sent it before by itself. */
  wasRetried?: boolean;
}

export function seemsHarmless(ending: Ending): boolean {
  return ending.outcome === "rejected" || ending.outcome === "not_sent";
}

export function inDoubt(ending: Ending): Ending {
  return seemsHarmless(ending) ? { ...ending, outcome: "unknown" } : ending;
}

export async function fromReturned(value: unknown): Promise<Ending> {
  const status = statusOf(value);
  if (value instanceof Error) return inDoubt(await fromThrown(value));
  if (status !== undefined && status >= 300) return fromHttp(value, status);
  if (status !== undefined) {
    const response = await bodyOf(value);
    const success: Ending = {
      outcome: "succeeded",
      wasRetried: wasRetried(value, { unlessIdempotent: true }),
    };
    return { ...(fromBody(response) ?? success), response, status };
  }
  if (value === false) return { outcome: "unknown", error: "The action returned false." };
  if (!Array.isArray(value))
    return fromBody(plain(value)) ?? { outcome: "succeeded", response: plain(value) };
  // These are the answers to several requests, and the others may have written.
  const response: Json[] = [];
  for (const each of await Promise.allSettled(value)) {
    const answer = each.status === "fulfilled" ? each.value : new Error(describe(each.reason));
    const ending = Array.isArray(answer) || answer === false ? undefined : await fromReturned(answer);
    if (ending && ending.outcome !== "succeeded") return inDoubt(ending);
    response.push(ending?.response ?? plain(answer));
  }
  return { outcome: "succeeded", response };
}

export async function fromThrown(thrown: unknown): Promise<Ending> {
  const error = describe(thrown);
  if (thrown instanceof Rejected) {
    const { retryAfter } = thrown;
    return { outcome: "rejected", error, retryAfter, isFinal: retryAfter === undefined };
  }
  if (thrown instanceof NotSent) return { outcome: "not_sent", error };
  if (/^Stripe\w*Error$/.test(String(at(thrown, "type")))) return fromStripe(thrown, error);
  const isAxios = at(thrown, "isAxiosError") === true;
  const response = statusOf(at(thrown, "response")) ? at(thrown, "response") : thrown;
  const status = statusOf(response) ?? statusOf({ ...(thrown as object), headers: {} });
  if (status !== undefined && status >= 300) {
    const ending = await fromHttp(response, status);
    // An unknown SDK may have retried internally, and there is no way to tell.
    return { ...(isAxios ? ending : inDoubt(ending)), ...(thrown instanceof Error && { error }) };
  }
  const isFetch = thrown instanceof TypeError && thrown.message === "fetch failed";
  const code = String(at(thrown, isFetch ? "cause.code" : "code") ?? at(thrown, "cause.code"));
  const mayFollowWrite = isARead(thrown) || wasRedirected(thrown) || wasRetried(thrown);
  if ((isFetch || isAxios) && NO_CONNECTION.includes(code) && !mayFollowWrite) {
    // fetch fails in the same way when it cannot follow the redirect that answered a write.
    return { outcome: "not_sent", error, needsCheck: isFetch };
  }
  const isTimeout = at(thrown, "name") === "TimeoutError" || TIMEOUTS.includes(code);
  return { outcome: isTimeout ? "timeout" : "unknown", error };
}

/** Return a failure if the data reports an error, like an MCP `isError`. The step may have written. */
function fromBody(body: Json): Ending | undefined {
  const response = typeof body === "string" ? parsed(body) : body;
  const fields = fieldsOf(response);
  if (!fields || !isError(fields)) return undefined;
  const status = errorStatus(fields);
  const isFinal = REFUSALS.includes(status ?? 0);
  return { outcome: "error", error: "An answer that reports an error", status, response, isFinal };
}

async function fromHttp(source: unknown, status: number): Promise<Ending> {
  const response = await bodyOf(source).catch(() => null);
  const ending = { ...fromStatus(status, at(source, "headers")), response };
  if (isARead(source)) return { ...inDoubt(ending), followsWrite: true };
  return wasRedirected(source) || wasRetried(source) ? inDoubt(ending) : ending;
}

function fromStatus(status: number, headers: unknown): Ending {
  const isFinal = REFUSALS.includes(status);
  const unclear = status === 408 || status === 504 ? "timeout" : "error";
  const outcome = isFinal || TEMPORARY_REFUSALS.includes(status) ? "rejected" : unclear;
  return { outcome, error: `HTTP ${status}`, status, retryAfter: retryAfter(headers), isFinal };
}

/** Stripe's SDK retries by itself, and throws only its last try's failure. */
function fromStripe(thrown: unknown, error: string): Ending {
  const status = at(thrown, "statusCode");
  if (typeof status !== "number") {
    return { outcome: at(thrown, "detail.code") === "ETIMEDOUT" ? "timeout" : "unknown", error };
  }
  const response = plain(
    Object.fromEntries(["code", "decline_code"].map((name) => [name, at(thrown, name)])),
  );
  const ending = { ...fromStatus(status, at(thrown, "headers")), error, response };
  // The first try would have got any other refusal too. These two say nothing about the first try.
  if (status === 429 || at(thrown, "rawType") === "idempotency_error") return inDoubt(ending);
  // Any refusal but a declined card could be the answer to a read that followed the write.
  return { ...ending, needsCheck: status !== 402 };
}
