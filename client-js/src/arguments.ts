/** Refuse the mistakes that types would catch, for callers in plain JavaScript. */

import { UsageError } from "./errors.ts";

const YEAR = 365 * 86400;

export function demand(condition: unknown, message: string): asserts condition {
  if (!condition) throw new UsageError(message);
}

export function requireFunction(value: unknown, what: string): void {
  demand(typeof value === "function", `${what} must be a function. Pass it without calling it.`);
}

export function requireNumber(value: unknown, what: string, least = 0, most = YEAR): void {
  const fits = typeof value === "number" && value >= least && value <= most;
  demand(fits, `${what} is a number from ${least} to ${most}; not ${String(value)}.`);
}

/** A misspelt `needsApproval` or `check` must not go unnoticed. */
export function requireKnown(options: object, names: string, owner: string): void {
  const known = names.split(/\s+/);
  const isObject = Object.prototype.toString.call(options) === "[object Object]";
  demand(isObject, `Give the settings of ${owner} as an object, with any of: ${known.join(", ")}.`);
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  demand(!unknown, `${unknown} is not a setting of ${owner}. These are: ${known.join(", ")}.`);
}
