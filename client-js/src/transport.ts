/** HTTP calls to the Loose Ends API. Every route that an agent uses may be repeated, so all are retried. */

import { backoff, Clock, Stopwatch, sleep, within } from "./clock.ts";
import { Refused, Unreachable, UsageError } from "./errors.ts";
import type { paths } from "./openapi.ts";
import { retryAfter } from "./reading/responses.ts";
import { at, describe, isObject, parsed } from "./reading/values.ts";

const TRIES = 3;
const LONGEST_PAUSE = 10;

export interface Connection {
  /** The address of Loose Ends. Default: `LOOSE_ENDS_URL`. */
  url?: string | undefined;
  /** The agent's token. Default: `LOOSE_ENDS_TOKEN`. */
  token?: string | undefined;
  /** How long to wait for each answer from Loose Ends. Default: 15. */
  timeoutSeconds?: number | undefined;
  fetch?: typeof fetch | undefined;
}

type Content<T> = T extends { content: { "application/json": infer Json } } ? Json : never;
type Body<Operation> = Operation extends { requestBody?: infer Request } ? Content<Request> : never;
type Answer<Operation> = Operation extends { responses: infer By }
  ? Content<By[keyof By & (200 | 201)]>
  : never;

/** Read an environment variable, in a runtime that has them. */
export function setting(name: string): string | undefined {
  return at(globalThis, `process.env.${name}`) as string | undefined;
}

export class Transport {
  readonly clock = new Clock();
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  async request<Route extends keyof paths, Method extends keyof paths[Route] & string>(
    method: Method,
    route: Route,
    given: { id?: string; query?: Record<string, string>; body?: Body<paths[Route][Method]> } = {},
  ): Promise<Answer<paths[Route][Method]>> {
    const { url, token } = this.#settings();
    const path = route.replace(/\{.*\}/, () => encodeURIComponent(given.id ?? ""));
    const address = `${url}/api/v1${path}${given.query ? `?${new URLSearchParams(given.query)}` : ""}`;
    const init: RequestInit = {
      method: method.toUpperCase(),
      headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
      body: given.body ? JSON.stringify(given.body) : null,
      redirect: "manual",
      // Some frameworks cache fetch.
      cache: "no-store",
    };
    for (let tries = 1; ; tries++) {
      const { status, answer, wait, cause } = await this.#exchange(address, init);
      if (status && status < 500 && status !== 408 && status !== 429) {
        if (isObject(answer) && status < 300) return answer as Answer<paths[Route][Method]>;
        if (isObject(answer) && status >= 400 && "code" in answer) throw new Refused(status, answer, wait);
        throw new Unreachable(`${url} answered ${status}, and not as Loose Ends does. Check LOOSE_ENDS_URL.`);
      }
      const pause = backoff(tries, 0.25) + (wait ?? 0);
      if (tries === TRIES || pause > LONGEST_PAUSE) {
        const why = status ? `status ${status}` : describe(cause);
        throw new Unreachable(`Loose Ends at ${url} is not answering (${why}).`, { cause });
      }
      await sleep(pause);
    }
  }

  async #exchange(address: string, init: RequestInit) {
    const { fetch: send = fetch, timeoutSeconds = 15 } = this.#connection;
    const sent = new Stopwatch();
    try {
      return await within(timeoutSeconds, async (signal) => {
        const response = await send(address, { ...init, signal });
        const answer = parsed(await response.text());
        // A server that cannot reach its database has not tested its clock.
        if (response.status < 500) this.clock.follow(response.headers.get("date"), sent);
        return { status: response.status, answer, wait: retryAfter(response.headers), cause: undefined };
      });
    } catch (cause) {
      return { status: undefined, answer: null, wait: undefined, cause };
    }
  }

  // Read the environment on use, so that importing an agent's module needs no settings.
  #settings() {
    const address = this.#connection.url ?? setting("LOOSE_ENDS_URL") ?? "";
    const url = address.trim().replace(/\/*(\/api\/v1\/*)?$/, "");
    const token = (this.#connection.token ?? setting("LOOSE_ENDS_TOKEN") ?? "").trim();
    if (!/^https?:\/\/[^\s/]/i.test(url)) {
      throw new UsageError(
        "Set LOOSE_ENDS_URL, or pass url, to the address of Loose Ends, such as http://127.0.0.1:8000.",
      );
    }
    if (!/^[!-~]+$/.test(token)) {
      throw new UsageError(
        "Set LOOSE_ENDS_TOKEN, or pass token, to the token that `loose-ends add-agent NAME` printed.",
      );
    }
    return { url, token };
  }
}
