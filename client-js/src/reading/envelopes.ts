/**
 * Tell a provider's record apart from an error body or a wrapper around results.
 *
 * Field names are compared in lower case without separators, so `has_more` and `hasMore` are one name.
 */

import { isFilled, isObject, type Json } from "./values.ts";

export type Fields = ReadonlyMap<string, Json>;

const words = (text: string) => text.trim().split(/\s+/);

const IDS = words("id uuid sid pk");
const STATUSES = words("status statuscode httpstatus httpstatuscode code");
const ERROR_DETAILS = words("errorcode errcode errormessage errormessages errmsg errortype exception");
const ERROR_WORDS =
  /error|fail|invalid|cannot|denied|declined|forbidden|unauthori[sz]ed|not.?found|no.?such|too.?many/i;
// "cancelled" is not listed, because it means success for a step that cancels something.
const FAILED = words("failed failure declined denied refused error");
const PAGING = words(`hasmore hasnextpage nextpage nextpageurl nextpagetoken nextcursor nexttoken totalcount
  totalsize totalitems totalresults totalpages pagination pageinfo nextpageuri maxresults nextsynctoken`);
const PROTOCOLS = words("jsonrpc responsemetadata iserror structuredcontent queryresponse");
// Xero gives its envelope an id of its own.
const XEROS_ENVELOPE = words("providername datetimeutc");
const WRAPPERS = words("data result results records rows hits edges nodes content body");
// Fields that describe an API's response rather than a record.
const ABOUT_THE_ANSWER = words(`ok success code statuscode message msg detail details reason object kind type
  url href etag count page perpage pagesize limit offset next previous cursor query took timestamp version
  requestid traceid correlationid debugid documentationurl`).concat(WRAPPERS);

export function fieldsOf(value: Json | undefined): Fields | undefined {
  if (!isObject(value)) return undefined;
  const normal = (name: string) => name.replace(/[^\p{L}\p{N}]/gu, "").toLowerCase();
  return new Map(Object.entries(value).map(([name, item]) => [normal(name), item]));
}

export function namesAnError(value: unknown): boolean {
  return typeof value === "string" && ERROR_WORDS.test(value);
}

function isScalar(value: Json | undefined): value is string | number | boolean {
  return value !== undefined && typeof value !== "object";
}

/** Whether the fields include a real id. Some APIs put an error name like `not_found` there. */
function hasId(fields: Fields): boolean {
  const ids = IDS.map((name) => fields.get(name)).filter(isScalar);
  return ids.some((id) => id !== "" && !(/^[a-z_]+$/.test(String(id)) && namesAnError(id)));
}

/** Whether the fields report a failure. A record's own `status` counts only if it is explicit. */
export function isError(fields: Fields): boolean {
  const some = (names: string[], test: (value: Json | undefined) => boolean) =>
    names.some((name) => test(fields.get(name)));
  if (fields.get("iserror") === true || some(["ok", "success", "issuccess"], (each) => each === false)) {
    return true;
  }
  if (some(["error", "errors", "fault"], isFilled)) return true;
  if (hasId(fields)) {
    return some(["status", "state"], (each) => isScalar(each) && FAILED.includes(String(each).toLowerCase()));
  }
  return (
    errorStatus(fields) !== undefined ||
    some(ERROR_DETAILS, (each) => isFilled(each) && each !== "0" && each !== "ok") ||
    some(["id", "status", "code", "object", "result"], namesAnError) ||
    fields.get("type") === "error" ||
    // PayPal's errors.
    ["name", "message", "debugid"].every((name) => fields.has(name)) ||
    // Gateways and Django REST framework send only a message.
    ([...fields.keys()].every((name) => name === "message" || name === "detail") &&
      [...fields.values()].some(namesAnError)) ||
    some(["returncode", "exitcode"], (each) => (each ?? 0) !== 0) ||
    // From Promise.allSettled.
    (fields.get("status") === "rejected" && fields.has("reason"))
  );
}

/** Return the HTTP status repeated in an error's body. WordPress puts it in `data` or `data.status`. */
export function errorStatus(fields: Fields): number | undefined {
  const hasMessage = fields.has("message");
  const inner = hasMessage ? [fieldsOf(fields.get("data")), fieldsOf(fields.get("error"))] : [];
  const found = [fields, ...inner].flatMap((each) => STATUSES.map((name) => each?.get(name)));
  const status = [...found, hasMessage ? fields.get("data") : undefined].find(
    (each) => isScalar(each) && /^[45]\d\d$/.test(String(each)),
  );
  return status === undefined ? undefined : Number(status);
}

/** Whether the fields are certainly one existing record. Call `isError` first. */
export function isRecord(fields: Fields): boolean {
  const has = (name: string) => fields.has(name);
  if (fields.get("deleted") === true || fields.get("found") === false || fields.get("exists") === false) {
    return false;
  }
  if (PAGING.some(has) || PROTOCOLS.some(has) || XEROS_ENVELOPE.every(has)) return false;
  if (hasId(fields)) return true;
  const values = [...fields.values()];
  const only = values.length === 1 ? fieldsOf(values[0]) : undefined;
  if (only) return hasId(only) && !isError(only) && isRecord(only);
  if (WRAPPERS.some((name) => typeof fields.get(name) === "object")) return false;
  const hasEmptyList = values.some((value) => Array.isArray(value) && value.length === 0);
  if (hasEmptyList && (fields.get("total") === 0 || fields.get("count") === 0)) return false;
  const own = [...fields].filter(
    ([name, value]) =>
      !ABOUT_THE_ANSWER.includes(name) &&
      isScalar(value) &&
      value &&
      !["ok", "success", "200"].includes(String(value).toLowerCase()),
  );
  // One field beside a list or a null may only echo the query: {"customer": "c1", "charges": []}.
  return own.length > (values.some((value) => value === null || Array.isArray(value)) ? 1 : 0);
}
