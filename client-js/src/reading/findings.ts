/** Interpret what a check returns. Anything ambiguous is `inconclusive`. */

import { UsageError } from "../errors.ts";
import type { Schemas } from "../schemas.ts";
import { fieldsOf, isError, isRecord, namesAnError } from "./envelopes.ts";
import { statusOf } from "./responses.ts";
import { at, isObject, type Json, plain, referenceIn } from "./values.ts";

type Result = Schemas["CheckResult"];

const RESULTS: readonly unknown[] = [
  "present",
  "absent",
  "differs",
  "undone",
  "inconclusive",
] satisfies Result[];
const MOST_RECORDS = 20;
const AN_ID = /^(?=.*\d)(?!\d{1,3}$|-?\d+\.\d{1,3}$)[\p{L}\p{N}_.:#-]{2,255}$/u;
const ADVICE =
  "Return the one record itself or true, return null if there is none, and throw if the look failed.";

/** What a check found, for when a record or `null` does not say it. */
export class Found {
  readonly result: Result;
  readonly detail: string | undefined;
  readonly record: Json;
  readonly reference: string | undefined;
  /** It `differs` by having happened more than once. */
  readonly duplicate: boolean;
  /** The record may yet come to nothing, as a pending one may. It proves nothing, but stops a retry. */
  readonly tentative: boolean;

  constructor(
    result: Result,
    more: {
      detail?: string;
      record?: unknown;
      reference?: string;
      duplicate?: boolean;
      tentative?: boolean;
    } = {},
  ) {
    if (!RESULTS.includes(result)) throw new UsageError(`A result is one of: ${RESULTS.join(", ")}.`);
    this.result = result;
    this.detail = more.detail;
    this.record = plain(more.record);
    this.reference = more.reference ?? referenceIn(this.record);
    this.duplicate = more.duplicate ?? false;
    this.tentative = more.tentative ?? false;
  }

  /** Whether this shows that a write happened, even if it was changed or undone later. */
  get showsWrite(): boolean {
    return this.result !== "absent" && this.result !== "inconclusive";
  }
}

export function asFound(answer: unknown, { isSearch = false } = {}): Found {
  if (answer instanceof Found) return answer;
  if (RESULTS.includes(answer)) return new Found(answer as Result);
  if (answer === null || answer === false || answer === 0) return new Found("absent");
  if (answer === true || answer === 1) return new Found("present");
  const records = recordsIn(answer, isSearch);
  if (!records) {
    const problem = whyNoRecord(answer);
    return problem ? unreadable(problem) : new Found("present", { record: answer });
  }
  if (records.length === 1 && records[0] instanceof Found) return records[0];
  const problem = records.map(whyNoRecord).find(Boolean);
  if (problem) return unreadable(`a list that holds ${problem}`);
  // Pages of a list can overlap, so count each id once.
  const byId = new Map(records.map((each, index) => [referenceIn(plain(each)) ?? index, each]));
  if (byId.size === 0) return new Found("absent");
  if (byId.size === 1) return new Found("present", { record: records[0] });
  const count = `${byId.size}${records.length === MOST_RECORDS ? " or more" : ""}`;
  const ids = [...byId.keys()].filter((id) => typeof id === "string").join(", ");
  const detail =
    `The check found ${count} records where one was meant${ids && `: ${ids}`}. ` +
    "It was done more than once, or the check is too wide.";
  return new Found("differs", { detail, record: [...byId.values()], duplicate: true });
}

/** Read a step's own check as evidence about its undo. A charge remains after its refund, so it proves nothing. */
export function undoFound(found: Found, { wasSeen }: { wasSeen: boolean }): Found {
  if (found.result === "undone" || (found.result === "absent" && wasSeen)) {
    return new Found("present", { detail: "The step's own check shows that it was undone." });
  }
  return new Found("inconclusive", { detail: found.detail ?? "The step's own check shows no undo." });
}

function unreadable(what: string): Found {
  return new Found("inconclusive", { detail: `The check returned ${what}. ${ADVICE}` });
}

/** Return the first items of a collection, or undefined if the answer is not a collection. */
function recordsIn(answer: unknown, isSearch: boolean): unknown[] | undefined {
  if (Array.isArray(answer) || answer instanceof Set) return [...answer].slice(0, MOST_RECORDS);
  const fields = statusOf(answer) ? undefined : fieldsOf(plain(answer));
  const [items, kind] = [fields?.get("data"), fields?.get("object")];
  // A Stripe list says whether it is complete. Stripe's search lags, so the check must declare it.
  if (!fields || !Array.isArray(items) || fields.get("hasmore") !== false || isError(fields))
    return undefined;
  const isUsable = kind === "list" || (kind === "search_result" && (items.length > 0 || isSearch));
  return isUsable ? items.slice(0, MOST_RECORDS) : undefined;
}

/** Return undefined if the value is a record, or else describe it for the check's developer. */
function whyNoRecord(value: unknown): string | undefined {
  // A misspelt field and a missing `return` give this too.
  if (value === undefined) return "undefined";
  // The status settles nothing: a 200 can hold an empty list, and a 404 can be a wrong URL.
  if (statusOf(value)) return "an HTTP response";
  if (typeof value === "string") {
    return AN_ID.test(value) && !namesAnError(value) ? undefined : "text that is not clearly an id";
  }
  if (typeof value === "function" || value instanceof Error || value instanceof Found) {
    return typeof value === "function" ? "a function" : `a ${value.constructor.name}`;
  }
  if (value === null || typeof value !== "object") {
    return `${String(value)}, which could be a count, a status or an id`;
  }
  if (
    Symbol.asyncIterator in value ||
    ["then", "next"].some((name) => typeof at(value, name) === "function")
  ) {
    return "a stream or a promise that has yet to be read";
  }
  // Firestore's snapshots have an id whether or not the document exists.
  const exists = at(value, "exists");
  if (exists === false || typeof exists === "function" || typeof at(value, "empty") === "boolean") {
    return "something that is not clearly one record";
  }
  const data = plain(value);
  const fields = fieldsOf(data);
  if (!fields || !isObject(data)) return Array.isArray(data) ? "a list" : "an unreadable object";
  const names = fields.size
    ? `with the fields ${Object.keys(data).slice(0, 6).join(", ")}`
    : "with no fields";
  if (isError(fields)) return `what looks like an error, ${names}`;
  return isRecord(fields) ? undefined : `something that is not clearly one record, ${names}`;
}
