import { requireKnown } from "./arguments.ts";
import { type ReceiverOptions, receiver } from "./callbacks.ts";
import { sleep } from "./clock.ts";
import { Decisions, type Handler } from "./decisions.ts";
import { Refused, UsageError } from "./errors.ts";
import { Transaction } from "./guard/declaration.ts";
import { run } from "./guard/forward.ts";
import type { Outcome } from "./guard/outcome.ts";
import { Progress } from "./guard/progress.ts";
import type { Schemas } from "./schemas.ts";
import { type Connection, Transport } from "./transport.ts";

const DECISIONS_AT_ONCE = 8;

export interface Options extends Connection {
  /** Gets the errors of polling and callbacks, which have no caller to throw to. Default: `console.error`. */
  onError?: ((error: unknown) => void) | undefined;
}

export class LooseEnds {
  readonly #transport: Transport;
  readonly #decisions: Decisions;
  readonly #onError: (error: unknown) => void;

  constructor(options: Options = {}) {
    requireKnown(options, "url token timeoutSeconds onError fetch", "LooseEnds");
    this.#transport = new Transport(options);
    this.#decisions = new Decisions(this.#transport);
    this.#onError = options.onError ?? ((error) => console.error("Loose Ends:", error));
  }

  /**
   * Guard a kind of transaction. `id` names each one by its arguments, as in `"order-{order}"`. A second call
   * with the same id, from any process, repeats nothing.
   *
   * The arguments must be JSON. Loose Ends keeps them unredacted, to hand them to whoever carries out a decision.
   */
  transaction<Arguments extends object>(
    name: string,
    id: string,
    declare: (tx: Transaction<Arguments>, args: Arguments) => void | Promise<void>,
  ): (args: Arguments) => Promise<Outcome> {
    if (typeof declare !== "function" || typeof id !== "string" || !/^\S(.{0,198}\S)?$/.test(name)) {
      throw new UsageError(
        'Give a name, an id and a function: transaction("checkout", "order-{order}", ...).',
      );
    }
    const { workflows } = this.#decisions;
    // A module that is reloaded declares the same transaction again.
    if ((workflows.get(name)?.idTemplate ?? id) !== id) {
      throw new UsageError(`Two transactions are called ${name}. Give each its own name.`);
    }
    const workflow = { name, idTemplate: id, declare };
    workflows.set(name, workflow);
    return async (args) => run(new Progress(this.#transport, await Transaction.declare(workflow, args)));
  }

  /** Hand over something that the guard did not run. A repeat with the same `key` and content is safe. */
  escalate(handoff: Schemas["Handoff"]): Promise<Schemas["EscalationForm"]> {
    return this.#transport.request("post", "/escalations", { body: handoff });
  }

  escalation(id: string): Promise<Schemas["EscalationForm"]> {
    return this.#transport.request("get", "/escalations/{escalation_id}", { id });
  }

  /** Set the function that carries out the decisions on what `escalate` handed over. */
  onRemediation(handler: Handler): void {
    this.#decisions.handler = handler;
  }

  /** Carry out the pending decisions, and return how many this process started. */
  async poll(): Promise<number> {
    const waiting = await this.#decisions.pending();
    let started = 0;
    const work = async () => {
      for (let id = waiting.shift(); id; id = waiting.shift()) {
        if (await this.#decisions.carryOut(id).catch((error) => void this.#onError(error))) started++;
      }
    };
    await Promise.all(Array.from({ length: DECISIONS_AT_ONCE }, work));
    return started;
  }

  /** Poll until `signal` aborts. It outlasts an outage, but throws if the address or the token is refused. */
  async pollForever({ signal, seconds = 2 }: { signal?: AbortSignal; seconds?: number } = {}): Promise<void> {
    while (!signal?.aborted) {
      await this.poll().catch((error) => {
        if (error instanceof UsageError || error instanceof Refused) throw error;
        this.#onError(error);
      });
      await sleep(seconds, signal);
    }
  }

  /** Return a handler for the agent's callback URL. It answers when the decision's result is reported. */
  receiver(options: ReceiverOptions = {}): (request: Request) => Promise<Response> {
    requireKnown(options, "signingSecret waitUntil", "receiver()");
    return receiver(async (id) => {
      try {
        await this.#decisions.carryOut(id);
        return true;
      } catch (error) {
        this.#onError(error);
        return false;
      }
    }, options);
  }
}
