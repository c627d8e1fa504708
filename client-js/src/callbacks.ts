/** Receive the server's callbacks, which are signed as Standard Webhooks. */

import { UsageError } from "./errors.ts";
import { at, parsed } from "./reading/values.ts";
import { setting } from "./transport.ts";

const LARGEST_CALLBACK = 64 * 1024;
const TOLERANCE_SECONDS = 300;

export interface ReceiverOptions {
  /** The agent's signing secret. Default: `LOOSE_ENDS_SIGNING_SECRET`. */
  signingSecret?: string | undefined;
  /**
   * The platform's way to keep a function running, such as `waitUntil` on Vercel. Pass it where a function
   * is stopped when its caller hangs up, as Loose Ends does after 10 seconds.
   */
  waitUntil?: ((work: Promise<unknown>) => void) | undefined;
}

/** `carryOut` resolves to false, or rejects, if it should be called again. */
export function receiver(
  carryOut: (remediationId: string) => Promise<boolean>,
  options: ReceiverOptions,
): (request: Request) => Promise<Response> {
  return async (request) => {
    const key = await signingKey(options.signingSecret ?? setting("LOOSE_ENDS_SIGNING_SECRET") ?? "");
    if (typeof request.headers?.get !== "function") {
      throw new UsageError("Pass a web Request, as in new Request(url, { method, headers, body }).");
    }
    if (request.method !== "POST") return new Response(null, { status: 405, headers: { Allow: "POST" } });
    if (request.bodyUsed) throw new UsageError("The signature covers the raw body. Pass the request unread.");
    const body = await read(request);
    if (!body) return answer(413, "This is too large to be a callback.");
    if (!(await isSigned(key, request.headers, body))) {
      return answer(401, "The signature is bad or old. Check the signing secret and this machine's clock.");
    }
    const callback = parsed(await body.text());
    if (at(callback, "type") === "remediation.started") {
      return answer(422, "This agent was added with --push, which the client does not use. Add it without.");
    }
    if (at(callback, "type") !== "remediation.requested") return answer(200, "There is nothing to do.");
    // Answer only when the result is reported, because a serverless function ends with its response.
    const work = carryOut(String(at(callback, "data.id"))).catch(() => false);
    options.waitUntil?.(work);
    return (await work) ? answer(200, "Done.") : answer(503, "This cannot be carried out now. See the log.");
  };
}

function answer(status: number, text: string): Response {
  return new Response(text, { status });
}

function fromBase64(text: string): Uint8Array<ArrayBuffer> {
  try {
    return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  } catch {
    return new Uint8Array();
  }
}

function signingKey(secret: string) {
  const bytes = fromBase64(secret.trim().replace(/^whsec_/, ""));
  if (bytes.length === 0) {
    throw new UsageError(
      "Set LOOSE_ENDS_SIGNING_SECRET, or pass signingSecret, to the secret that `loose-ends add-agent` printed.",
    );
  }
  return crypto.subtle.importKey("raw", bytes, { name: "HMAC", hash: "SHA-256" }, false, ["verify"]);
}

/** Return the body, or undefined as soon as it is too large. */
async function read(request: Request): Promise<Blob | undefined> {
  const reader = request.body?.getReader();
  const chunks: Uint8Array<ArrayBuffer>[] = [];
  for (let size = 0; size <= LARGEST_CALLBACK; ) {
    const chunk = (await reader?.read())?.value;
    if (!chunk) return new Blob(chunks);
    chunks.push(chunk);
    size += chunk.length;
  }
  await reader?.cancel();
  return undefined;
}

async function isSigned(key: CryptoKey, headers: Headers, body: Blob): Promise<boolean> {
  const [id, timestamp] = [headers.get("webhook-id"), headers.get("webhook-timestamp")];
  if (!id || !(Math.abs(Date.now() / 1000 - Number(timestamp)) <= TOLERANCE_SECONDS)) return false;
  const signed = await new Blob([`${id}.${timestamp}.`, body]).arrayBuffer();
  for (const each of headers.get("webhook-signature")?.split(" ") ?? []) {
    const signature = each.startsWith("v1,") && fromBase64(each.slice(3));
    if (signature && (await crypto.subtle.verify("HMAC", key, signature, signed))) return true;
  }
  return false;
}
