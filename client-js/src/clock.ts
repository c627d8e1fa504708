/** The server's time, measured with a monotonic clock, so that this machine's own may be wrong. */

// A Date header is truncated to the second, and servers refresh it only once a second.
const DATE_LAG = 2000;

/** A moment on this machine. The monotonic clock may stand still while a serverless function is frozen. */
export class Stopwatch {
  readonly #monotonic = performance.now();
  readonly #wall = Date.now();

  /** The fewest milliseconds that can have passed. */
  get least(): number {
    return performance.now() - this.#monotonic;
  }

  /** The most milliseconds that can have passed. */
  get most(): number {
    return Math.max(this.least, Date.now() - this.#wall);
  }
}

export class Clock {
  #earliest = { time: Date.now(), since: new Stopwatch(), isConfirmed: false };
  #latest = { time: Date.now(), since: new Stopwatch() };

  /** The earliest time that it can be. A check dated so never counts as later than it was. */
  now(): number {
    return this.#earliest.time + this.#earliest.since.least;
  }

  /** The latest time that it can be, for testing deadlines. */
  latest(): number {
    return this.#latest.time + this.#latest.since.most;
  }

  /** Return a time for evidence, later than all that came before. */
  stamp(): string {
    const time = Math.floor(this.now()) + 1;
    this.hasPassed(time);
    return new Date(time).toISOString();
  }

  /** Follow an answer's `Date` header. `sent` was started when its request left. */
  follow(date: string | null, sent: Stopwatch): void {
    const time = Date.parse(date ?? "");
    if (Number.isNaN(time)) return;
    this.#latest = { time: time + DATE_LAG, since: sent };
    if (!this.#earliest.isConfirmed || this.now() < time || this.now() > this.latest()) {
      this.#earliest = { time, since: new Stopwatch(), isConfirmed: true };
    }
  }

  /** Take note of a time that the server's clock has reached. */
  hasPassed(time: number): void {
    if (time > this.now()) this.#earliest = { ...this.#earliest, time, since: new Stopwatch() };
  }
}

/** Return the seconds to wait after this many tries: exponential, capped, with jitter. */
export function backoff(tries: number, first = 0.5): number {
  return Math.min(first * 2 ** (tries - 1), 15) * (0.5 + Math.random() / 2);
}

export function sleep(seconds: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : seconds * 1000);
    signal?.addEventListener("abort", wake);
  });
}

/** Call a function, and give up on it after `seconds`. It stops only if it heeds the signal. */
export async function within<T>(seconds: number, work: (signal: AbortSignal) => T): Promise<Awaited<T>> {
  const controller = new AbortController();
  let timer: ReturnType<typeof setTimeout> | undefined;
  const timeout = new Promise<never>((_, reject) => {
    timer = setTimeout(() => {
      const error = new DOMException(`No answer in ${Number(seconds.toFixed(1))} s`, "TimeoutError");
      reject(error);
      controller.abort(error);
    }, seconds * 1000);
  });
  try {
    return await Promise.race([work(controller.signal), timeout]);
  } finally {
    clearTimeout(timer);
  }
}
