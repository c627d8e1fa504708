/** Turn whatever a function returns or throws into JSON, without ever throwing. */

export type Json = null | boolean | number | string | Json[] | { [name: string]: Json };

const DEEPEST = 32;

export function plain(value: unknown, parents: readonly object[] = []): Json {
  if (value === null || value === undefined) return null;
  if (typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "number" && Number.isFinite(value)) return value;
  if (typeof value !== "object") return typeof value === "function" ? "[function]" : String(value);
  if (parents.includes(value) || parents.length >= DEEPEST) return "[nested too deeply]";
  const inner = (item: unknown) => plain(item, [...parents, value]);
  try {
    if (value instanceof Error) return describe(value);
    if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) return `[${value.byteLength} bytes]`;
    if ("toJSON" in value && typeof value.toJSON === "function") return inner(value.toJSON());
    if (Array.isArray(value) || value instanceof Set) return [...value].map(inner);
    const entries = value instanceof Map ? [...value] : Object.entries(value);
    const kept = entries.filter(([, item]) => item !== undefined && typeof item !== "function");
    return Object.fromEntries(kept.map(([name, item]) => [String(name), inner(item)]));
  } catch {
    return "[unreadable]";
  }
}

export function describe(error: unknown, depth = 0): string {
  if (!(error instanceof Error)) return typeof error === "string" ? error : JSON.stringify(plain(error));
  const cause = error.cause instanceof Error && depth < 3 ? ` (${describe(error.cause, depth + 1)})` : "";
  return `${error.name}: ${error.message || (at(error, "code") ?? "")}${cause}`;
}

/** Return the property at a dotted path, or undefined. */
export function at(value: unknown, path: string): unknown {
  try {
    return path.split(".").reduce((each, name) => (each as Record<string, unknown>)[name], value);
  } catch {
    return undefined;
  }
}

export function isObject(value: unknown): value is { [name: string]: Json } {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Whether a value is neither empty nor zero. APIs send `"errors": []` with a success. */
export function isFilled(value: Json | undefined): boolean {
  return typeof value === "object" && value !== null ? Object.keys(value).length > 0 : Boolean(value);
}

export function parsed(text: string): Json {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** Return the id of a record, or of the only record in a list. */
export function referenceIn(value: Json | undefined): string | undefined {
  const record = Array.isArray(value) && value.length === 1 ? value[0] : value;
  const id = isObject(record) ? record.id : undefined;
  return typeof id === "string" || typeof id === "number" ? String(id).slice(0, 255) || undefined : undefined;
}
