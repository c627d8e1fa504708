/** Read the HTTP responses of any library by their shape, so that no library has to be installed. */

import { at, type Json, parsed, plain } from "./values.ts";

/** Return an HTTP response's status, or undefined for anything else, such as a record with a `status`. */
export function statusOf(value: unknown): number | undefined {
  if (!at(value, "headers")) return undefined;
  const isStatus = (each: unknown): each is number => typeof each === "number" && each >= 100 && each <= 599;
  return [at(value, "statusCode"), at(value, "status")].find(isStatus);
}

/** Return a response's body as JSON, or else as text. Throws if it breaks off. */
export async function bodyOf(response: unknown): Promise<Json> {
  if (at(response, "bodyUsed") === true) return null;
  // fetch; undici.
  for (const source of [response, at(response, "body")]) {
    const read = at(source, "text");
    if (typeof read === "function") return parsed(await read.call(source));
  }
  // axios; got.
  const body = at(response, "data") ?? at(response, "body");
  return typeof body === "string" ? parsed(body) : plain(body);
}

/** Return the seconds to wait that a response's headers ask for. */
export function retryAfter(headers: unknown): number | undefined {
  const get = at(headers, "get");
  const header = (name: string) => (typeof get === "function" ? get.call(headers, name) : at(headers, name));
  const text = String(header("retry-after") ?? "").trim();
  const seconds = /^\d+(\.\d+)?$/.test(text)
    ? Number(text)
    : (Date.parse(text) - (Date.parse(header("date")) || Date.now())) / 1000;
  return Number.isNaN(seconds) ? undefined : Math.max(seconds, 0);
}

/** Whether the request behind a response or an error was a read. fetch does not keep its method. */
export function isARead(source: unknown): boolean {
  // axios; got; node:http.
  const methods = ["config.method", "request.options.method", "req.method"].map((path) => at(source, path));
  return methods.some((method) => typeof method === "string" && /^(get|head)$/i.test(method));
}

export function wasRedirected(source: unknown): boolean {
  // fetch; axios, with and without a response; got.
  const signs = ["redirected", "request._redirectable._isRedirect", "request._isRedirect", "redirectUrls.0"];
  return signs.some((path) => at(source, path));
}

/** Whether the library sent a write again by itself. HTTP defines PUT and DELETE as idempotent. */
export function wasRetried(source: unknown, { unlessIdempotent = false } = {}): boolean {
  const method = String(at(source, "config.method") ?? at(source, "request.options.method"));
  if (unlessIdempotent && /^(put|delete|get|head)$/i.test(method)) return false;
  return ["config.axios-retry.retryCount", "retryCount"].some((path) => at(source, path));
}
